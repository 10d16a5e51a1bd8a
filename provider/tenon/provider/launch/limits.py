"""NodePool limits, held across concurrent launches, lost replies and restarts."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import LimitExceeded
from tenon.model.instance_types import InstanceType
from tenon.model.instances import Claim
from tenon.model.manifests import NodePool
from tenon.model.pools.limits import Capacity, Headroom, largest
from tenon.model.quantity import format_amount
from tenon.provider.instances.inventory import Inventory
from tenon.provider.launch.settling import Settling


class _Reservation(NamedTuple):
    """Room for those of a claim's instances that are not in the inventory."""

    pool: str
    # Of the largest type that EC2 might pick.
    capacity: Capacity
    instances: int
    # When its fleet was last sent without an answer.
    doubted_at: float = 0


class Limits:
    def __init__(self, inventory: Inventory, clock: Clock, settling: Settling) -> None:
        self._inventory, self._clock, self._settling = inventory, clock, settling
        # How long an unanswered request may be sent again, and so how long it keeps its room at the least.
        self._patience = max(60, 2 * settling.seconds)
        # By name: the calls in flight, and the fleets whose outcome is unknown.
        self._active: dict[str, _Reservation] = {}
        self._doubted: dict[str, _Reservation] = {}
        self._changed = threading.Condition()

    def reserve(
        self,
        claim: Claim,
        pool: NodePool,
        count: int,
        types: Sequence[InstanceType],
        choose: Callable[[Sequence[InstanceType]], Sequence[InstanceType]],
    ) -> None:
        """Choose among the types of which `count` more fit the limits, and hold room until `release`."""
        if not pool.limits or not types:
            choose(types)
            return
        if self._settling.may_hide_instances(pool.name):
            if not _within(types, count, visible := self._headroom(pool)):
                raise _limit_exceeded(pool, visible, count, types)
            self._settling.await_last_leader(pool.name)
        with self._changed:
            self._active.pop(claim.name, None)
            while True:
                self._doubted = {key: held for key, held in self._doubted.items() if self._is_open(held)}
                # The name's own doubt does not count, since its next request has the same token.
                doubted = {key: held for key, held in self._doubted.items() if key != claim.name}
                settled = self._headroom(pool, doubted)
                if not (fitting := _within(types, count, settled)):
                    raise _limit_exceeded(pool, settled, count, types)
                offered = list(choose(fitting))
                # A reservation is for the largest type, so most of it comes back. Waiting for that neither
                # refuses a claim that fits nor narrows it to dearer types.
                if _within(offered, count, self._headroom(pool, doubted, self._active)) == offered:
                    capacity = largest(instance_type.capacity for instance_type in offered)
                    self._active[claim.name] = _Reservation(pool.name, capacity, claim.count)
                    return
                deadlines.check()
                self._changed.wait(deadlines.POLL_SECONDS * 10)

    def resume(self, name: str, doubted_at: float) -> bool:
        """Hold the room of an unanswered request again. False if it is too old to be sent again."""
        with self._changed:
            if self._clock.monotonic() - doubted_at > self._patience:
                return False
            if name in self._doubted:
                self._active[name] = self._doubted[name]
            return True

    def doubt(self, name: str) -> None:
        """The name's fleet may have launched, so its room outlasts the call."""
        with self._changed:
            if held := self._active.get(name):
                earlier = self._doubted.get(name, held)
                self._doubted[name] = _Reservation(
                    held.pool,
                    largest([held.capacity, earlier.capacity]),
                    max(held.instances, earlier.instances),
                    self._clock.monotonic(),
                )

    def settle(self, name: str) -> None:
        """What the name's token launched is in the inventory."""
        with self._changed:
            self._doubted.pop(name, None)

    def release(self, name: str) -> None:
        with self._changed:
            if self._active.pop(name, None):
                self._changed.notify_all()

    def _is_open(self, held: _Reservation) -> bool:
        may_be_resent = self._clock.monotonic() - held.doubted_at <= self._patience
        return may_be_resent or not self._settling.is_listed(held.doubted_at)

    def _headroom(self, pool: NodePool, *reservations: Mapping[str, _Reservation]) -> Headroom:
        # Counted before the instances, so that one which arrives in between counts twice and not never.
        unseen = [
            (held.capacity, max(0, held.instances - len(self._inventory.named(name))))
            for by_name in reservations
            for name, held in by_name.items()
            if held.pool == pool.name
        ]
        nodes = [instance.capacity for instance in self._inventory.live() if instance.node_pool == pool.name]
        headroom = Headroom.of(pool.limits, nodes)
        for capacity, count in unseen:
            headroom = headroom.after(capacity, count)
        return headroom


def _within(types: Iterable[InstanceType], count: int, headroom: Headroom) -> list[InstanceType]:
    return [candidate for candidate in types if not headroom.exceeded_by(candidate.capacity, count)]


def _limit_exceeded(
    pool: NodePool, headroom: Headroom, count: int, types: Sequence[InstanceType]
) -> LimitExceeded:
    by_all = set.intersection(*(set(headroom.exceeded_by(candidate.capacity, count)) for candidate in types))
    left = ", ".join(
        f"{format_amount(name, max(0, headroom.left[name]))} of {format_amount(name, limit)} {name}"
        for name, limit in sorted(pool.limits.items())
        if name in by_all or not by_all
    )
    return LimitExceeded(
        f"NodePool/{pool.name}: spec.limits: only {left} are left, too few for this claim",
        details={"nodePool": pool.name},
    )
