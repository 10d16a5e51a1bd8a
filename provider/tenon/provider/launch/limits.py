"""NodePool limits, held across concurrent launches."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import LimitExceeded
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodePool
from tenon.model.quantity import format_amount
from tenon.provider.instances.inventory import Inventory

NODES = "nodes"

Shortlists = dict[str, list[InstanceType]]


def share_of(capacity: Mapping[str, int], resource: str) -> int:
    """What one node counts for against a limit."""
    return 1 if resource == NODES else capacity.get(resource, 0)


@dataclass(slots=True)
class _Hold:
    pool: str
    amounts: dict[str, int]
    # Set once the call has ended without knowing whether it launched.
    lapses_at: float | None = None


class Limits:
    def __init__(self, inventory: Inventory, clock: Clock) -> None:
        self._inventory, self._clock = inventory, clock
        self._holds: dict[str, _Hold] = {}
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
                settled = self._room(pool, [hold for hold in holds if hold.lapses_at is not None])
                fitting = _within(types, count, settled)
                if not fitting:
                    raise _full(pool, settled, count, types)
                chosen = choose(fitting)
                offered = [each for shortlist in chosen.values() for each in shortlist]
                # A hold is for the largest type that EC2 might pick, so most of it comes back. Waiting for
                # that neither refuses a claim that fits nor narrows it to dearer types.
                if len(_within(offered, count, self._room(pool, holds))) == len(offered):
                    most = {r: count * max(share_of(t.capacity, r) for t in offered) for r in pool.limits}
                    self._holds[name] = _Hold(pool.name, most)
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

    def _holds_on(self, pool: NodePool) -> list[_Hold]:
        now = self._clock.monotonic()
        self._holds = {
            name: hold
            for name, hold in self._holds.items()
            if hold.lapses_at is None or (hold.lapses_at > now and not self._inventory.named(name))
        }
        return [hold for hold in self._holds.values() if hold.pool == pool.name]

    def _room(self, pool: NodePool, holds: Sequence[_Hold]) -> dict[str, int]:
        sizes = [each.capacity for each in self._inventory.live() if each.node_pool == pool.name]
        return {
            resource: limit
            - sum(share_of(size, resource) for size in sizes)
            - sum(hold.amounts.get(resource, 0) for hold in holds)
            for resource, limit in pool.limits.items()
        }


def _within(types: Iterable[InstanceType], count: int, room: Mapping[str, int]) -> list[InstanceType]:
    return [t for t in types if all(count * share_of(t.capacity, r) <= left for r, left in room.items())]


def _full(
    pool: NodePool, room: Mapping[str, int], count: int, types: Sequence[InstanceType]
) -> LimitExceeded:
    tight = [r for r in sorted(room) if not _within(types, count, {r: room[r]})] or sorted(room)
    left = ", ".join(
        f"{format_amount(r, max(0, room[r]))} of {format_amount(r, pool.limits[r])} {r}" for r in tight
    )
    return LimitExceeded(
        f"NodePool/{pool.name}: spec.limits: only {left} are left, too few for this claim",
        details={"nodePool": pool.name},
    )
