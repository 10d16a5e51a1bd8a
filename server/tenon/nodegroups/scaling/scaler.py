"""Grows and shrinks the groups. Each call changes the sizes at once, and leaves AWS to a thread.

Nothing here has to outlive the process. Instances carry their group in a tag, and a placeholder that is
lost only makes the client ask again.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, LimitExceeded, NoCapacity, NotFound, TenonError, Unavailable
from tenon.model.instances import MOST_INSTANCES, Claim, Launch
from tenon.nodegroups.groups.group import Group
from tenon.nodegroups.groups.layout import Layout
from tenon.nodegroups.scaling.increases import Increase
from tenon.nodegroups.scaling.pauses import Pauses
from tenon.nodegroups.scaling.snapshot import GroupSnapshot, Placeholder, State
from tenon.provider.cloud import Cloud
from tenon.provider.instances.surplus import rightful

log = structlog.get_logger()

# For failed placeholders that the client never deletes, and for groups that it has stopped being shown.
FORGET_SECONDS = 1800
_LONGEST_RETRY_PAUSE = 10
# The provider joins concurrent deletions into one call.
_DELETING_THREADS = 32


class Scaler:
    def __init__(
        self, cloud: Cloud, clock: Clock, stopping: threading.Event, plan: Callable[[], Layout]
    ) -> None:
        self._cloud, self._clock, self._stopping, self._plan = cloud, clock, stopping, plan
        self._layout = Layout()
        self._former: dict[str, tuple[Group, float]] = {}
        self._increases: dict[str, Increase] = {}
        # Instances whose deletion the provider has not yet taken over.
        self._doomed: set[str] = set()
        self._pauses = Pauses(clock)
        # With the inventory's version that it was made from.
        self._roster: tuple[int, GroupSnapshot] | None = None
        self._lock, self._planning = threading.RLock(), threading.Lock()

    def roster(self) -> GroupSnapshot:
        kept = self._roster
        if kept and kept[0] == self._cloud.inventory.version:
            return kept[1]
        with self._lock:
            kept = self._roster = self._cloud.inventory.version, self.roster_under(self._layout)
            return kept[1]

    def roster_under(self, layout: Layout) -> GroupSnapshot:
        with self._lock:
            instances = [record.instance for record in self._cloud.inventory.records()]
            former = [group for group, _ in self._former.values() if group.id not in layout.groups]
            paused = self._pauses.among(layout.groups.values())
            return GroupSnapshot(layout, instances, self._increases.values(), self._doomed, paused, former)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._roster = None

    def replan(self) -> Layout:
        """Follow the manifests and the catalog. This may call AWS."""
        with self._planning:
            layout = self._plan()
            if layout != self._layout:
                with self._changing():
                    gone = self._layout.groups.keys() - layout.groups.keys()
                    self._former |= {key: (self._layout.groups[key], self._clock.monotonic()) for key in gone}
                    self._layout = layout
            return layout

    def tidy(self) -> None:
        """Catch up with the passing of time."""
        with self._changing():
            since = self._clock.monotonic() - FORGET_SECONDS
            self._former = {key: each for key, each in self._former.items() if each[1] > since}
            self._increases = {
                name: each
                for name, each in self._increases.items()
                if not each.failure or each.failed_at > since
            }

    def increase(self, group_id: str, delta: int) -> None:
        with self._changing():
            standing = self.roster().named(group_id)
            if delta < 1:
                raise InvalidInput("must be positive", field="delta")
            if standing.state is State.RETIRED:
                raise LimitExceeded(f"{group_id} is retired: no NodePool makes it any more")
            group = self._layout.groups[group_id]
            if delta > standing.room:
                limit = "one increase" if standing.room == MOST_INSTANCES else "spec.limits"
                raise LimitExceeded(
                    f"NodePool/{group.pool.name}: {limit}: room for {standing.room} of these, not {delta}",
                    details={"nodePool": group.pool.name},
                )
            increase = Increase(f"scale-up-{secrets.token_hex(8)}", delta, group, tuple(range(delta)))
            self._increases[increase.name] = increase
        _in_background(self._launch, increase)

    def decrease(self, group_id: str, delta: int) -> None:
        with self._changing():
            placeholders = self.roster().named(group_id).placeholders
            if delta >= 0:
                raise InvalidInput("must be negative", field="delta")
            if -delta > len(placeholders):
                problem = f"only {len(placeholders)} of the group's nodes are not launched; delete the others"
                raise InvalidInput(problem, field="delta")
            # The failed ones go first, and then the newest.
            self._cancel(sorted(placeholders.values(), key=lambda each: bool(each.failure))[delta:])

    def delete(self, group_id: str, provider_ids: Collection[str]) -> None:
        with self._changing():
            roster = self.roster()
            standing = roster.named(group_id)
            for each in provider_ids:
                if roster.holding(each) is not standing:
                    raise InvalidInput(f"{each[:200]!r} is not a node of {group_id}", field="nodes")
            asked = set(provider_ids)
            self._cancel([each for key, each in standing.placeholders.items() if key in asked])
            self._doom([each.id for each in standing.staying if each.provider_id in asked])

    def _cancel(self, placeholders: Collection[Placeholder]) -> None:
        for name in {each.increase for each in placeholders}:
            numbers = {each.number for each in placeholders if each.increase == name}
            increase = self._increases[name]
            self._keep(replace(increase, wanted=tuple(n for n in increase.wanted if n not in numbers)))

    def _keep(self, increase: Increase) -> None:
        if increase.wanted:
            self._increases[increase.name] = increase
        else:
            self._increases.pop(increase.name, None)

    def _doom(self, instance_ids: list[str]) -> None:
        self._doomed.update(instance_ids)
        for first in range(min(len(instance_ids), _DELETING_THREADS)):
            _in_background(self._terminate, instance_ids[first::_DELETING_THREADS])

    def _terminate(self, instance_ids: Iterable[str]) -> None:
        for instance_id in instance_ids:
            try:
                self._cloud.terminator.delete(instance_id)
                log.info("terminating", instance=instance_id, because="Cluster Autoscaler has no use for it")
            except NotFound:
                pass
            except TenonError as error:
                # It is marked as deleted by now, and the provider retries those.
                log.warning(
                    "a termination failed and will be retried", instance=instance_id, error=str(error)
                )
            finally:
                with self._changing():
                    self._doomed.discard(instance_id)

    def _launch(self, increase: Increase) -> None:
        failure: TenonError
        try:
            if not (launch := self._create(increase)):
                return
            failure = NoCapacity(launch.shortfall)
        except TenonError as error:
            failure = error
        except Exception:
            log.exception("a launch met a fault in Tenon", name=increase.name)
            failure = TenonError(f"a fault in Tenon; its log has more under {increase.name}")
        # Those that the client has deleted since, while the launch was in doubt, are no shortfall.
        launched = [each.instance.id for each in rightful(self._cloud.inventory.named(increase.name))]
        facts = {"name": increase.name, "node_group": increase.group.id, "count": len(launched)}
        try:
            if len(launched) < increase.count:
                log.warning("a scale-up fell short", **facts, asked=increase.count, error=str(failure))
                self.replan()  # The loop that sees the failure should also see what EC2 has run out of.
            else:
                log.info("launched", **facts, instances=launched[:10])
        finally:
            self._settle(increase, launched, failure)

    def _create(self, increase: Increase) -> Launch | None:
        """None if it was given up while in doubt. Whatever it launched then joins the group as it shows."""
        group, pause = increase.group, 0.5
        claim = group.claim(Claim(increase.name, group.pool.name, count=increase.count))
        while True:
            try:
                return self._cloud.create(claim, group.manifests)
            except Unavailable as error:
                log.warning("a scale-up is in doubt and will be retried", name=claim.name, error=str(error))
            if self._stopping.wait(pause) or increase.name not in self._increases:
                return None
            pause = min(2 * pause, _LONGEST_RETRY_PAUSE)

    def _settle(self, increase: Increase, launched: list[str], failure: TenonError) -> None:
        with self._changing():
            wanted = self._increases[increase.name].wanted if increase.name in self._increases else ()
            # What the client took back while EC2 was at work.
            self._doom(launched[len(wanted) :])
            now = self._clock.monotonic()
            self._keep(replace(increase, wanted=wanted[len(launched) :], failure=failure, failed_at=now))
            if not isinstance(failure, LimitExceeded):
                self._pauses.note(increase.group, filled=len(launched) == increase.count)


def _in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, name="autoscaler", daemon=True).start()
