"""NodePool limits, held across concurrent launches."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import LimitExceeded
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodePool
from tenon.model.pools.limits import Capacity, Headroom, largest
from tenon.model.quantity import format_amount
from tenon.provider.instances.inventory import Inventory

Shortlists = dict[str, list[InstanceType]]


@dataclass(slots=True)
class _Reservation:
    pool: str
    capacity: Capacity
    count: int
    # Set once the call has ended without knowing whether it launched.
    lapses_at: float | None = None


class Limits:
    def __init__(self, inventory: Inventory, clock: Clock) -> None:
        self._inventory, self._clock = inventory, clock
        self._holds: dict[str, _Reservation] = {}
        self._changed = threading.Condition()

    def reserve(
        self,
        name: str,
        pool: NodePool,
        count: int,
        types: Sequence[InstanceType],
        choose: Callable[[Sequence[InstanceType]], Shortlists],
    ) -> Shortlists:
        """Choose among the types that fit the limits, and hold room for the largest until `release`."""
        if not pool.limits or not types:
            return choose(types)
        with self._changed:
            self._holds.pop(name, None)
            while True:
                holds = self._holds_on(pool)
                settled = self._headroom(pool, [hold for hold in holds if hold.lapses_at is not None])
                fitting = _within(types, count, settled)
                if not fitting:
                    raise _limit_exceeded(pool, settled, count, types)
                chosen = choose(fitting)
                offered = [instance_type for shortlist in chosen.values() for instance_type in shortlist]
                # A hold is for the largest type that EC2 might pick, so most of it comes back. Waiting for
                # that neither refuses a claim that fits nor narrows it to dearer types.
                if len(_within(offered, count, self._headroom(pool, holds))) == len(offered):
                    capacity = largest(instance_type.capacity for instance_type in offered)
                    self._holds[name] = _Reservation(pool.name, capacity, count)
                    return chosen
                deadlines.check()
                self._changed.wait(deadlines.POLL_SECONDS * 10)

    def release(self, name: str, linger_seconds: float = 0) -> None:
        with self._changed:
            if linger_seconds and name in self._holds:
                self._holds[name].lapses_at = self._clock.monotonic() + linger_seconds
            else:
                self._holds.pop(name, None)
            self._changed.notify_all()

    def _holds_on(self, pool: NodePool) -> list[_Reservation]:
        now = self._clock.monotonic()
        self._holds = {
            name: hold
            for name, hold in self._holds.items()
            if hold.lapses_at is None or (hold.lapses_at > now and not self._inventory.named(name))
        }
        return [hold for hold in self._holds.values() if hold.pool == pool.name]

    def _headroom(self, pool: NodePool, holds: Sequence[_Reservation]) -> Headroom:
        nodes = [instance.capacity for instance in self._inventory.live() if instance.node_pool == pool.name]
        headroom = Headroom.of(pool.limits, nodes)
        for hold in holds:
            headroom = headroom.after(hold.capacity, hold.count)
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
