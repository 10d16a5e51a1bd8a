"""One seeded run: callers, AWS's events, faults, kills and failovers, with a check after every step."""

import hashlib
import math
import random
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

from tenon.model import labels
from tenon.model.errors import NoCapacity, NotFound, TenonError, Unavailable
from tenon.model.instances import Claim
from tenon.provider import ProviderSettings
from tenon.sandbox.aws import Sandbox
from tests.deterministic.direct import DirectSession
from tests.deterministic.referee import Referee, Violation
from tests.deterministic.replica import Killed, Replica
from tests.support.clock import FakeClock
from tests.support.cloud import BOTH
from tests.support.manifests import class_manifest, make_manifests, pool_manifest, requirement

LIMITS = {("few", "nodes"): 6, ("small", "cpu"): 20}
TYPES = requirement(labels.INSTANCE_TYPE, "m5.large", "m6i.xlarge")
MANIFESTS = make_manifests(
    class_manifest(),
    pool_manifest("open", requirements=[BOTH, TYPES]),
    *(pool_manifest(pool, requirements=[BOTH, TYPES], limits={key: n}) for (pool, key), n in LIMITS.items()),
)
ACTIONS = (
    *("ec2:CreateFleet", "ec2:CreateFleet", "ec2:CreateTags", "ec2:TerminateInstances"),
    *("ec2:DescribeInstances", "ec2:*LaunchTemplate*", "sqs:DeleteMessage*", "sqs:*", "*"),
)
EVENTS = ("spot-interruption", "rebalance-recommendation", "scheduled-change", "state-change")
# Each operation, and how often it is drawn.
WEIGHTS = {
    "create": 220,
    "retry": 160,
    "repeat": 40,
    "delete": 170,
    "scale_down": 40,
    "interrupt": 90,
    "acknowledge": 120,
    "fault": 40,
    "kill": 8,
    "failover": 3,
    "flood": 1,
    "rest": 4,
    "skip_an_hour": 2,
}
LEASE_SECONDS = 15


@contextmanager
def seeded(seed):
    """Takes chance out of ids, pauses and threads."""
    dice = random.Random(f"ids {seed}")
    with ExitStack() as stack:
        for target, value in {
            "secrets.token_hex": lambda size: dice.randbytes(size).hex(),
            "botocore.endpoint.time": SimpleNamespace(sleep=lambda _: None),
            "tenon.provider.launch.templates._PARALLEL_CREATES": 1,
        }.items():
            stack.enter_context(patch(target, value))
        yield


def run_episode(seed, operations, only=None, *, through_botocore=False):
    """Return the counts of what happened, and a digest of every answer. Raises Violation."""
    with seeded(seed):
        episode = Episode(seed, only, through_botocore)
        try:
            for _ in range(operations):
                episode.step()
            episode.wind_down()
        except Violation as violation:
            violation.add_note(f"seed {seed}, after {episode.counts['operations']} operations")
            raise
        return episode.counts + Counter(instances=episode.referee.launched), episode.trace.hexdigest()


class Episode:
    def __init__(self, seed, only, through_botocore):
        self.dice, self.clock = random.Random(seed), FakeClock()
        self.settings = ProviderSettings(settle_seconds=120 if seed % 2 else 30)
        self.aws = Sandbox(clock=self.clock, seed=seed)
        self.session = self.aws.session if through_botocore else lambda: DirectSession(self.aws)
        # A settle window, a listing and a redelivery or two.
        self.referee = Referee(self.aws, self.clock, LIMITS, self.settings.settle_seconds + 100, only)
        self.counts, self.trace = Counter(), hashlib.sha256()
        self.leader, self.standby, self.vacant_until = self._replica(), None, 0
        self.to_retry, self.told, self.sent = [], [], set()
        self.faults_end_at, self.lag = math.inf, 0

    def _replica(self):
        return Replica(self.session(), self.clock, self.settings)

    def step(self):
        (name,) = self.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
        while not self.leader.leads:
            self._tick(2)
        self.counts["operations"] += 1
        self._survive(getattr(self, name))
        self.referee.check(self.leader)
        self._tick(self.dice.choice((0, 0, 0, 0.5, 2, 8)))

    def _survive(self, work):
        try:
            work()
        except TenonError as error:
            self.trace.update(error.reason.encode())
        except Killed:
            self._replace_leader()

    def _tick(self, seconds):
        """Let time pass, and run the background work that is due."""
        self._note_faults()
        self.clock.advance(seconds)
        self._note_faults()
        if self.clock.monotonic() >= self.faults_end_at:
            self._clear_faults()
        leader = self.leader
        if not leader.leads and self.clock.monotonic() >= self.vacant_until:
            leader.start(leading=True)
            self.referee.disturbed_at = self.clock.monotonic()
        if self.standby and not self.standby.is_loaded:
            self.standby.start(leading=False)
        jobs = [job for replica in (leader, self.standby) if replica for job in replica.due_jobs(self.aws)]
        self.dice.shuffle(jobs)
        for job in jobs:
            if self.leader is leader:
                self._survive(job)
        self.referee.check(self.leader)

    def _note_faults(self):
        kinds = {fault.kind for fault in self.aws.faults.active()}
        if kinds - {"lag", "no-capacity", "rate-limit"}:
            self.referee.disturbed_at = self.clock.monotonic()
        if "no-capacity" in kinds:
            self.referee.shortage_at = self.clock.monotonic()

    def _clear_faults(self):
        self.aws.faults.clear()
        self.faults_end_at = math.inf
        if self.lag:
            self.aws.faults.lag_reads(self.lag)

    def _replace_leader(self):
        now = self.clock.monotonic()
        self.counts["failovers" if self.standby else "restarts"] += 1
        self.counts["kills"] += 1
        self.vacant_until = now + (LEASE_SECONDS if self.standby else 0)
        self.leader, self.standby = self.standby or self._replica(), None
        self.referee.disturbed_at = now
        self.referee.shortage_at = -math.inf  # The new process has met no shortage yet.
        self._note_faults()

    # The operations.

    def create(self):
        pool, count = self.dice.choice(("open", "few", "small")), self.dice.choice((1, 1, 1, 2, 4))
        if len(self.referee.running) > 30:
            return self.scale_down()
        claim = Claim(f"n{len(self.referee.claims)}", pool, count=count)
        self.referee.claims[claim.name] = claim
        self._create(claim)
        if self.dice.random() < 0.02:
            raise Killed  # While EC2 may not show the launch.
        return None

    def retry(self):
        """A caller that met UNAVAILABLE or NO_CAPACITY tries again."""
        if not self.to_retry:
            return self.create()
        return self.to_retry.pop(self.dice.randrange(len(self.to_retry)))()

    def repeat(self):
        """A name comes again, however it was answered and however long ago."""
        if self.referee.claims:
            self._create(self.referee.claims[f"n{self.dice.randrange(len(self.referee.claims))}"])

    def _create(self, claim):
        self.counts["creates"] += 1
        try:
            launch = self.leader.cloud.create(claim, MANIFESTS)
        except (Unavailable, NoCapacity, Killed) as error:
            self.to_retry.append(lambda: self._create(claim))
            self._note_faults()
            if isinstance(error, NoCapacity):
                self.referee.judge_shortage(claim)
                if self.dice.random() < 0.03:
                    raise Killed from None  # While names hold spent tokens.
            raise
        self.referee.judge_answer(claim, launch)
        self.trace.update(repr([instance.id for instance in launch.instances]).encode())
        self.told += launch.instances

    def delete(self):
        """Of an instance that Create has given, or one that only List has."""
        found = self.told or self.leader.cloud.instances()
        if found:
            self._delete(found.pop(self.dice.randrange(len(found))))

    def _delete(self, instance):
        self.counts["deletes"] += 1
        self._allow_end(instance.id)
        try:
            with suppress(NotFound):
                self.leader.cloud.delete(instance.provider_id)
        except (TenonError, Killed):
            self.to_retry.append(lambda: self._delete(instance))
            raise
        self.referee.must_end.setdefault(instance.id, self.clock.monotonic())

    def scale_down(self):
        """As NodeGroupDeleteNodes: the termination itself is left to the background."""
        listed = self.leader.cloud.instances()
        ids = [instance.id for instance in self.dice.sample(listed, min(3, len(listed)))]
        self.counts["deletes"] += 1
        for instance_id in ids:
            self._allow_end(instance_id)
        try:
            self.leader.cloud.record_deletions(ids)
        except TenonError:
            # The caller takes these to be alive, so the end of one is news.
            self.referee.maybe_unmarked.update(ids)
            raise
        self.referee.must_end = dict.fromkeys(ids, self.clock.monotonic()) | self.referee.must_end

    def _allow_end(self, instance_id):
        self.referee.may_end.add(instance_id)
        # Tenon may now take the instance's end for its own doing.
        self.referee.must_report.pop(f"{instance_id}:state-change", None)

    def interrupt(self):
        if not (running := self.referee.running):
            return
        # The newest are those that EC2 may not show yet.
        instance_id, kind = (
            self.dice.choice(running[-self.dice.choice((2, 50)) :]).id,
            self.dice.choice(EVENTS),
        )
        if (key := f"{instance_id}:{kind}") in self.sent or instance_id in self.referee.may_end:
            return
        self.counts["interruptions"] += 1
        self.sent.add(key)
        if kind == "state-change":
            self.referee.may_end.add(instance_id)
            self.referee.ended_by_aws.add(instance_id)
        self.referee.must_report[key] = self.clock.monotonic()
        self.aws.interrupt(kind, instance_id)
        if self.dice.random() < 0.1:
            self.aws.enqueue(["junk"] * 5)

    def acknowledge(self, most=4):
        poller = self.leader.poller
        notices = [found.notice for found in poller.ledger.pending()[:most]]
        for notice in notices:
            # From here on it may be recorded, whatever the answer.
            self.referee.must_report.pop(f"{notice.instance_id}:{notice.kind}", None)
        ids = [notice.id for notice in notices]
        poller.ledger.acknowledge(ids)
        poller.save(0)
        # Without its mark, an acknowledgement does not cover a second message about the same thing.
        if poller.ledger.wait_until_recorded(ids, 0) and self.faults_end_at == math.inf:
            self.referee.acknowledged.update(key for key in ids if "termination" not in key)

    def fault(self):
        dice, faults = self.dice, self.aws.faults
        action = dice.choice(ACTIONS)
        self.counts["faults"] += 1
        match dice.randrange(11):
            case 0:
                faults.throttle(action, share=dice.choice((0.3, 1)))
            case 1 | 2:
                faults.lose_replies(action, count=dice.choice((1, 5, 10)))
            case 3:
                faults.outage(dice.choice(("ec2", "sqs")))
            case 4:
                faults.fail(action, "InternalError", share=0.5)
            case 5:
                faults.no_capacity(capacity_type=dice.choice(("spot", "*")), remaining=dice.randrange(3))
            case 6:
                faults.no_capacity(code=dice.choice(("InsufficientInstanceCapacity", "RequestLimitExceeded")))
            case 7:
                faults.slow_fleets(dice.choice((2, 10)))
            case 8:
                faults.duplicate_messages()
            case _:
                self.lag = self.settings.settle_seconds * dice.choice((0.1, 0.65, 0.95))
                faults.lag_reads(self.lag)
        self.faults_end_at = min(self.faults_end_at, self.clock.monotonic() + dice.choice((3, 10, 40)))
        self._note_faults()

    def flood(self):
        """More messages than can be deleted before they are delivered again, while deletes fail."""
        if self.aws.queue_depth().in_flight < 100:
            self.aws.enqueue(["junk"] * 300)
            self.aws.faults.fail("sqs:DeleteMessage*", "InternalError")
            self.faults_end_at = min(self.faults_end_at, self.clock.monotonic() + 30)

    def kill(self):
        """In the middle of whatever comes next."""
        self.leader.fuse = self.dice.randrange(1, 12)

    def failover(self):
        """A standby starts, and takes over at the next kill with whatever it has listed by then."""
        self.standby = self.standby or self._replica()

    def rest(self):
        """Nothing happens for so long that Tenon must have caught up."""
        self._clear_faults()
        self.leader.fuse, began = math.inf, self.clock.monotonic()
        while not (self.leader.leads and self.referee.is_overdue(began)):
            self._tick(10)

    def skip_an_hour(self):
        """EC2 forgets the terminated instances. Tenon is idle meanwhile, so the time passes at once."""
        self._drain_queue()
        self.clock.advance(3600)
        self.referee.disturbed_at = self.clock.monotonic()

    def _drain_queue(self):
        self.rest()
        self._survive(lambda: self.acknowledge(most=None))
        for _ in range(100):
            if self.aws.queue_depth() == (0, 0):
                break
            self._tick(3)
            self._survive(lambda: self.acknowledge(most=None))
        self.referee.check_drained()

    def wind_down(self):
        """Delete all that is listed. Then nothing may be left."""
        self.rest()
        for instance in self.leader.cloud.instances():
            try:
                self._delete(instance)
            except Unavailable as error:
                self.referee.require(False, "phantom", f"a listed instance cannot be deleted: {error}")
        self._drain_queue()
        self.referee.require(not self.referee.running, "leaked", "an instance outlives all that was listed")
