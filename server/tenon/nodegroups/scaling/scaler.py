"""Grows and shrinks the groups. An increase changes the sizes at once, and launches in the background.

A group has one launch under way at a time. The increases that come meanwhile share its next one.

Nothing here has to outlive the process. Instances carry their group in a tag, a deletion is in EC2 before it
is answered, and a placeholder that is lost only makes Cluster Autoscaler ask again.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, LimitExceeded, NoCapacity, TenonError, Unavailable
from tenon.model.instances import MOST_INSTANCES, Claim
from tenon.nodegroups.groups.group import Group
from tenon.nodegroups.groups.layout import Layout
from tenon.nodegroups.scaling.failed_launches import FailedLaunches
from tenon.nodegroups.scaling.increases import Increase
from tenon.nodegroups.scaling.pauses import PAUSE_SECONDS, Pauses
from tenon.nodegroups.scaling.snapshot import GroupSnapshot, GroupState, Placeholder
from tenon.provider import Cloud
from tenon.runtime.manager import Manager
from tenon.runtime.queue import Backoff, WorkQueue

log = structlog.get_logger()

# For failed placeholders that Cluster Autoscaler never deletes, and for groups that it is no longer shown.
FORGET_SECONDS = 1800
_CONCURRENT_LAUNCHES = 32


def _static(pool: str) -> InvalidInput:
    return InvalidInput(f"NodePool/{pool} is static, so only its replicas size it", reason="STATIC_NODE_POOL")


class Scaler:
    def __init__(self, manager: Manager, cloud: Cloud, clock: Clock, plan: Callable[[], Layout]) -> None:
        self._cloud, self._clock, self._plan = cloud, clock, plan
        self._layout = Layout()
        self._former: dict[str, tuple[Group, float]] = {}
        self._increases: dict[str, Increase] = {}
        # For each group that has a launch in flight, the names of the increases that wait for it.
        self._launching: dict[str, set[str]] = {}
        self._pauses, self._failed = Pauses(clock), FailedLaunches(clock, FORGET_SECONDS)
        # With the inventory's version that it was made from.
        self._snapshot: tuple[int, GroupSnapshot] | None = None
        self._lock, self._planning = threading.RLock(), threading.Lock()
        self._launches = manager.queue(
            "scale-ups", self._take_turn, workers=_CONCURRENT_LAUNCHES, backoff=Backoff(0.5)
        )
        self._terminations: WorkQueue[None] = manager.queue("scale-downs", lambda _: self._terminate())

    def snapshot(self) -> GroupSnapshot:
        kept = self._snapshot
        if kept and kept[0] == self._cloud.instances_version:
            return kept[1]
        with self._lock:
            kept = self._snapshot = self._cloud.instances_version, self.snapshot_under(self._layout)
            return kept[1]

    def snapshot_under(self, layout: Layout) -> GroupSnapshot:
        with self._lock:
            instances = self._cloud.all_instances()
            former = [group for group, _ in self._former.values() if group.id not in layout.groups]
            dying = self._failed.dying_groups(instances, PAUSE_SECONDS)
            return GroupSnapshot(
                layout,
                instances,
                self._increases.values(),
                paused=self._pauses.among(layout.groups.values(), dying),
                former=former,
                failed=self._failed.shown(instances),
                undecided=self._failed.undecided(),
            )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._snapshot = None

    def replan(self) -> Layout:
        """Follow the manifests and the catalog. This may call AWS."""
        with deadlines.holding(self._planning):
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
            self._former = {key: (group, at) for key, (group, at) in self._former.items() if at > since}
            self._failed.tidy()
            self._increases = {
                name: increase
                for name, increase in self._increases.items()
                if not increase.failure or increase.failed_at > since
            }

    def increase(self, group_id: str, delta: int) -> None:
        with self._changing():
            status = self.snapshot().named(group_id)
            if delta < 1:
                raise InvalidInput("must be positive", field="delta")
            if status.state is GroupState.RETIRED:
                raise LimitExceeded(f"{group_id} is retired: no NodePool makes it any more")
            if status.state is GroupState.STATIC:
                raise _static(status.node_pool)
            group = self._layout.groups[group_id]
            if delta > status.room:
                limit = "one increase" if status.room == MOST_INSTANCES else "spec.limits"
                if group.offering.count is not None and delta > group.offering.count - status.coming:
                    limit = group.offering.count_of or "its placement group"
                raise LimitExceeded(
                    f"NodePool/{group.pool.name}: {limit}: room for {status.room} of these, not {delta}",
                    details={"nodePool": group.pool.name},
                )
            roomy = (found for found in self._waiting(group_id) if found.count + delta <= MOST_INSTANCES)
            shared = next(roomy, None) or Increase(f"scale-up-{secrets.token_hex(8)}", 0, group, ())
            increase = shared.grown(delta, group)
            self._increases[increase.name] = increase
        self._launches.add(increase.name)

    def _waiting(self, group_id: str) -> list[Increase]:
        of_group = (increase for increase in self._increases.values() if increase.group.id == group_id)
        return [increase for increase in of_group if not increase.has_begun]

    def decrease(self, group_id: str, delta: int) -> None:
        with self._changing():
            placeholders = self.snapshot().named(group_id).placeholders
            if delta >= 0:
                raise InvalidInput("must be negative", field="delta")
            if -delta > len(placeholders):
                problem = f"only {len(placeholders)} of the group's nodes are not launched; delete the others"
                raise InvalidInput(problem, field="delta")
            # The failed ones go first, and then the newest.
            self._cancel(sorted(placeholders.values(), key=lambda found: bool(found.failure))[delta:])

    def delete(self, group_id: str, provider_ids: Collection[str]) -> None:
        with self._changing():
            snapshot = self.snapshot()
            status = snapshot.named(group_id)
            for provider_id in provider_ids:
                if snapshot.holding(provider_id) is not status:
                    raise InvalidInput(f"{provider_id[:200]!r} is not a node of {group_id}", field="nodes")
            asked = set(provider_ids)
            if status.state is GroupState.STATIC and any(own.provider_id in asked for own in status.staying):
                raise _static(status.node_pool)
            self._cancel([found for key, found in status.placeholders.items() if key in asked])
            members = [member for member in status.staying + status.leaving if member.provider_id in asked]
            self._failed.dismiss(member.id for member in members)
        instance_ids = [member.id for member in members if not member.is_terminating]
        try:
            self._cloud.record_deletions(instance_ids)
        finally:
            self._terminations.add(None)
        if instance_ids:
            log.info(
                "terminating", instances=instance_ids[:10], because="Cluster Autoscaler has no use for them"
            )

    def _cancel(self, placeholders: Collection[Placeholder]) -> None:
        self._failed.dismiss(found.instance_id for found in placeholders if found.instance_id)
        for name in {placeholder.increase for placeholder in placeholders if placeholder.increase}:
            numbers = {placeholder.number for placeholder in placeholders if placeholder.increase == name}
            increase = self._increases[name]
            self._keep(replace(increase, wanted=tuple(n for n in increase.wanted if n not in numbers)))

    def _keep(self, increase: Increase) -> None:
        if increase.wanted:
            self._increases[increase.name] = increase
        else:
            self._increases.pop(increase.name, None)

    def _terminate(self) -> None:
        try:
            self._cloud.finish_deletions()
        except TenonError as error:
            # The instances count as deleted by now, and the provider's periodic job retries those.
            log.warning("a termination failed and will be retried", error=str(error))

    def _take_turn(self, name: str) -> None:
        with self._lock:
            # If it was given up while in doubt, whatever it launched joins the group as it shows.
            increase = self._increases.get(name)
            if not increase or increase.failure:
                return
            if increase.group.id in self._launching:
                self._launching[increase.group.id].add(name)
                return
            increase = self._increases[name] = increase.begun()
            self._launching[increase.group.id] = set()
        try:
            self._launch(increase)
        finally:
            with self._lock:
                waiting = self._launching.pop(increase.group.id)
            for other in waiting:
                self._launches.add(other)

    def _launch(self, increase: Increase) -> None:
        name, group = increase.name, increase.group
        failure: TenonError
        try:
            claim = group.claim(Claim(name, group.pool.name, count=increase.count))
            failure = NoCapacity(self._cloud.create(claim, group.manifests).shortfall)
        except Unavailable:
            raise  # It may have launched, so it is retried under its name.
        except TenonError as error:
            failure = error
        except Exception:
            log.exception("a launch met a fault in Tenon", name=name)
            failure = TenonError(f"a fault in Tenon; its log has more under {name}")
        # Instances that Cluster Autoscaler deleted while the launch was in doubt are no shortfall.
        launched = [instance.id for instance in self._cloud.launched_as(name)]
        facts = {"name": name, "node_group": group.id, "count": len(launched)}
        if len(launched) < increase.count:
            log.warning("a scale-up fell short", **facts, asked=increase.count, error=str(failure))
            self.replan()  # The loop that sees the failure should also see what EC2 has run out of.
        else:
            log.info("launched", **facts, instances=launched[:10])
        if self._settle(increase, launched, failure):
            self._terminate()

    def _settle(self, increase: Increase, launched: list[str], failure: TenonError) -> bool:
        """Return whether Cluster Autoscaler took some instances back while EC2 was launching them."""
        with self._changing():
            wanted = self._increases[increase.name].wanted if increase.name in self._increases else ()
            self._cloud.discard(launched[len(wanted) :])
            self._failed.watch(launched)
            self._failed.dismiss(launched[len(wanted) :])
            now = self._clock.monotonic()
            self._keep(replace(increase, wanted=wanted[len(launched) :], failure=failure, failed_at=now))
            if not isinstance(failure, LimitExceeded):
                self._pauses.note(increase.group, filled=len(launched) == increase.count)
        return len(launched) > len(wanted)
