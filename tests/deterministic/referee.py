"""What must hold after every step. It goes by the sandbox's truth and by what callers were told."""

import math
from collections import Counter

from tenon.provider.catalog.unavailable import REMEMBER_SECONDS

VCPUS = {"large": 2, "xlarge": 4}


class Violation(AssertionError):
    def __init__(self, kind, text):
        super().__init__(f"{kind}: {text}")
        self.kind = kind


class Referee:
    def __init__(self, aws, clock, limits, patience, only=None):
        """`patience` is how long Tenon gets to catch up, once undisturbed. `only` is the kind to raise."""
        self._aws, self._clock, self._limits, self._patience, self._only = aws, clock, limits, patience, only
        self.claims = {}
        # Instance ids: those that may end, and since when each must.
        self.may_end, self.must_end, self.ended_by_aws = set(), {}, set()
        # Deleted while their marks could not be written, which a restart then takes for AWS's doing.
        self.maybe_unmarked = set()
        # Interruption ids: since when each must be pending, and those that must never be again.
        self.must_report, self.acknowledged = {}, set()
        self.running, self.launched = [], 0
        self.disturbed_at, self.shortage_at = 0, -math.inf
        self._truth, self._born_at = {}, {}

    def require(self, holds, kind, text):
        if not holds and self._only in (None, kind):
            raise Violation(kind, text)

    def is_overdue(self, since):
        return self._clock.monotonic() - max(since, self.disturbed_at) > self._patience

    def judge_answer(self, claim, launch):
        self._look()
        for instance in launch.instances:
            truth = self._truth.get(instance.id)
            self.require(
                truth, "phantom", f"{claim.name} was answered with {instance.id}, which is long gone"
            )
            self.require(
                not truth or truth.tags["tenon:name"] == claim.name, "doubled", "another name's instance"
            )

    def judge_shortage(self, claim):
        is_real = self._clock.monotonic() - self.shortage_at <= REMEMBER_SECONDS
        self.require(is_real, "false shortage", f"{claim.name} got NO_CAPACITY while EC2 had some")

    def check(self, leader):
        self._look()
        for name, count in Counter(found.tags["tenon:name"] for found in self._truth.values()).items():
            self.require(count <= self.claims[name].count, "doubled", f"{name} has launched {count}")
        used = Counter()
        for instance in self.running:
            pool = instance.tags["tenon:node-pool"]
            used[pool, "nodes"] += 1
            used[pool, "cpu"] += VCPUS[instance.instance_type.partition(".")[2]]
        for key, limit in self._limits.items():
            self.require(used[key] <= limit, "limit", f"{key} is at {used[key]} of {limit}")
        if leader and leader.leads:
            self._check_instances(leader.cloud)
            self._check_interruptions(leader.poller.ledger)

    def check_drained(self):
        depth = self._aws.queue_depth()
        self.require(depth == (0, 0), "backlog", f"the queue still holds {depth}")

    def _look(self):
        earlier, self._truth = self.running, {instance.id: instance for instance in self._aws.instances()}
        self.running = [instance for instance in self._truth.values() if instance.state == "running"]
        for instance in self.running:
            if instance.id not in self._born_at:
                self._born_at[instance.id] = self._clock.monotonic()
                self.launched += 1
        for instance_id in {instance.id for instance in earlier} - {instance.id for instance in self.running}:
            self.require(instance_id in self.may_end, "terminated unasked", instance_id)
            if instance_id in self._truth and "tenon:mark/deleted" not in self._truth[instance_id].tags:
                self.maybe_unmarked.add(instance_id)

    def _check_instances(self, cloud):
        for instance in self.running:
            if instance.id in self.must_end:
                self.require(
                    not self.is_overdue(self.must_end[instance.id]), "leaked", f"{instance.id} was deleted"
                )
            elif self.is_overdue(self._born_at[instance.id]):
                self.require(cloud.known(instance.id), "leaked", f"{instance.id} runs and is not listed")

    def _check_interruptions(self, ledger):
        pending = {found.notice.id for found in ledger.pending()}
        for key in pending:
            self.require(key not in self.acknowledged, "lost acknowledgement", key)
            instance_id, _, kind = key.partition(":")
            if kind == "state-change:termination" and instance_id not in self.ended_by_aws:
                self.require(instance_id in self.maybe_unmarked, "own termination reported", key)
        for key, since in self.must_report.items():
            is_pending = any(found.startswith(key) for found in pending)
            self.require(is_pending or not self.is_overdue(since), "lost interruption", key)
