"""The capacity pools that EC2 lately ran out of or warned about."""

import threading
from dataclasses import dataclass
from functools import cached_property

from tenon.model.clock import Clock
from tenon.model.instance_types import CapacityPool, Offering

REMEMBER_SECONDS = 180
ANY = "*"


@dataclass(frozen=True)
class Shortages:
    pools: frozenset[CapacityPool] = frozenset()
    full_subnets: frozenset[str] = frozenset()

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset(pool.instance_type for pool in self.pools)

    def covers(self, instance_type: str, offering: Offering) -> bool:
        """What EC2's whole pool lacks, a placement group lacks too. A reservation has its capacity."""
        zone, capacity_type = offering.zone, offering.capacity_type
        own = (CapacityPool(instance_type, zone, capacity_type, scope) for scope in ("", offering.scope))
        return not self.pools.isdisjoint((*own, CapacityPool(ANY, ANY, capacity_type)))


class UnavailableOfferings:
    """Each mark lasts three minutes, and a repeat restarts its clock."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until: dict[CapacityPool | str, float] = {}
        self._current = Shortages()
        self._valid_until = float("inf")
        self._lock = threading.Lock()

    def mark(self, pool: CapacityPool) -> None:
        self._remember(pool)

    def mark_capacity_type(self, capacity_type: str) -> None:
        self._remember(CapacityPool(ANY, ANY, capacity_type))

    def mark_subnet_full(self, subnet_id: str) -> None:
        self._remember(subnet_id)

    def _remember(self, what: CapacityPool | str) -> None:
        with self._lock:
            self._until[what] = self._clock.monotonic() + REMEMBER_SECONDS
            self._valid_until = float("-inf")

    def current(self) -> Shortages:
        with self._lock:
            now = self._clock.monotonic()
            if now >= self._valid_until:
                self._until = {what: until for what, until in self._until.items() if until > now}
                self._valid_until = min(self._until.values(), default=float("inf"))
                self._current = Shortages(
                    frozenset(what for what in self._until if isinstance(what, CapacityPool)),
                    frozenset(what for what in self._until if isinstance(what, str)),
                )
            return self._current
