"""The capacity pools that EC2 lately ran out of or warned about."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from tenon.model.clock import Clock
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import CapacityPool, Offering

REMEMBER_SECONDS = 180
ANY = "*"


@dataclass(frozen=True)
class Shortages:
    pools: frozenset[CapacityPool] = frozenset()
    full_subnets: frozenset[str] = frozenset()
    shifted_zones: frozenset[str] = frozenset()
    # The spot pools that can be had but keep being reclaimed, each with its offering's `risk_premium`.
    risks: FrozenMap[CapacityPool, float] = field(default_factory=FrozenMap)

    @cached_property
    def types(self) -> frozenset[str]:
        """Those that it says anything of."""
        named = frozenset(pool.instance_type for pool in (*self.pools, *self.risks))
        return named | {ANY} if self.shifted_zones else named

    def types_changed_since(self, earlier: "Shortages") -> set[str]:
        """Apart from the changes to `pools`."""
        if self.shifted_zones != earlier.shifted_zones:
            return {ANY}
        return {pool.instance_type for pool, _ in self.risks.items() ^ earlier.risks.items()}

    def covers(self, instance_type: str, offering: Offering) -> bool:
        """What EC2's whole pool lacks, a placement group lacks too. A reservation has its capacity."""
        zone, capacity_type = offering.zone, offering.capacity_type
        own = (CapacityPool(instance_type, zone, capacity_type, scope) for scope in ("", offering.scope))
        return not self.pools.isdisjoint((*own, CapacityPool(ANY, ANY, capacity_type)))

    def advised(self, instance_type: str, offering: Offering) -> Offering:
        """With what a zonal shift or the pool's record says against it."""
        if offering.zone in self.shifted_zones:
            return replace(offering, exhausted=True, available=False)
        premium = self.risks.get(CapacityPool(instance_type, offering.zone, offering.capacity_type))
        return replace(offering, risk_premium=premium) if premium else offering


class UnavailableOfferings:
    """Each mark lasts three minutes, and a repeat restarts its clock."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until: dict[CapacityPool | str, float] = {}
        self._shifted_until: Mapping[str, float] = {}
        self._risks: FrozenMap[CapacityPool, float] = FrozenMap()
        self._current = Shortages()
        self._valid_until = float("inf")
        self._lock = threading.Lock()

    def mark(self, pool: CapacityPool) -> None:
        self._remember(pool)

    def mark_capacity_type(self, capacity_type: str) -> None:
        self._remember(CapacityPool(ANY, ANY, capacity_type))

    def mark_subnet_full(self, subnet_id: str) -> None:
        self._remember(subnet_id)

    def set_shifted_zones(self, seconds_by_zone: Mapping[str, float]) -> None:
        with self._lock:
            now = self._clock.monotonic()
            self._shifted_until = {zone: now + seconds for zone, seconds in seconds_by_zone.items()}
            self._valid_until = float("-inf")

    def set_risks(self, premiums: Mapping[CapacityPool, float]) -> None:
        with self._lock:
            self._risks, self._valid_until = FrozenMap(premiums), float("-inf")

    def _remember(self, what: CapacityPool | str) -> None:
        with self._lock:
            self._until[what] = self._clock.monotonic() + REMEMBER_SECONDS
            self._valid_until = float("-inf")

    def current(self) -> Shortages:
        with self._lock:
            now = self._clock.monotonic()
            if now >= self._valid_until:
                self._until = {what: until for what, until in self._until.items() if until > now}
                shifted = {zone: until for zone, until in self._shifted_until.items() if until > now}
                self._valid_until = min((*self._until.values(), *shifted.values()), default=float("inf"))
                current = Shortages(
                    frozenset(what for what in self._until if isinstance(what, CapacityPool)),
                    frozenset(what for what in self._until if isinstance(what, str)),
                    frozenset(shifted),
                    self._risks,
                )
                # Views compare it at each read, which is quick only while it is the same object.
                self._current = self._current if current == self._current else current
            return self._current
