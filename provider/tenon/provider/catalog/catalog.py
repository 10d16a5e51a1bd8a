"""The instance types that a node class sees, from memory."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodeClass, plain_class
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.describe import Sizing, describe
from tenon.provider.catalog.observed import ObservedMemory
from tenon.provider.catalog.prices import Prices, read_on_demand, read_spot
from tenon.provider.catalog.region import Region, read_region
from tenon.provider.catalog.unavailable import Shortages, UnavailableOfferings
from tenon.provider.catalog.views import View, ViewInputs, build_view, with_shortages
from tenon.provider.classes.network import read_zone_ids
from tenon.provider.classes.resolver import Resolved
from tenon.provider.settings import ProviderSettings

log = structlog.get_logger()

_KEPT_VIEWS = 64


class Catalog:
    def __init__(self, clients: Clients, clock: Clock, settings: ProviderSettings) -> None:
        self._clients, self._clock, self._given_prices = clients, clock, settings.prices
        self._sizing = Sizing(clients.region, settings.reserved_enis, settings.memory_overhead)
        self.unavailable = UnavailableOfferings(clock)
        self.region = Region({}, {})
        self.zone_ids: FrozenMap[str, str] = FrozenMap()
        self._prices = Prices.before_reading(clients.region, settings.prices)
        self._unread_prices: list[Callable[[], None]] = []
        self._observed = ObservedMemory()
        self._lock = threading.Lock()
        # Both are keyed by their whole input, so no two classes can share an answer by mistake.
        self._build = lru_cache(_KEPT_VIEWS)(build_view)
        self._with_shortages = lru_cache(_KEPT_VIEWS)(with_shortages)
        self._last_shortages = Shortages()

    def load(self, ipv6: bool = False) -> None:
        self._sizing = replace(self._sizing, ipv6=ipv6)
        self.refresh_hardware()
        self._unread_prices = []
        for refresh, kind in (
            (self.refresh_on_demand_prices, "on-demand"),
            (self.refresh_spot_prices, "spot"),
        ):
            try:
                refresh()
            except TenonError as error:
                self._unread_prices.append(refresh)
                log.warning(f"{kind} prices are estimates until AWS gives real ones", error=str(error))

    def read_missing_prices(self) -> None:
        """Try again for the prices that `load` could not get, whose next refresh may be hours away."""
        # Spot first, since a private VPC never reaches the Pricing API.
        while self._unread_prices:
            self._unread_prices[-1]()
            self._unread_prices.pop()

    def refresh_hardware(self) -> None:
        region = read_region(self._clients)
        self.zone_ids = FrozenMap(read_zone_ids(self._clients))
        if (region.hardware, region.zones_by_type) != (self.region.hardware, self.region.zones_by_type):
            self.region = region
            self._drop_views()

    def refresh_on_demand_prices(self) -> None:
        if self._given_prices is None and (found := read_on_demand(self._clients)):
            self._update_prices(lambda prices: replace(prices, on_demand=found))

    def refresh_spot_prices(self) -> None:
        if found := read_spot(self._clients, self._clock.now()):
            self._update_prices(lambda prices: replace(prices, spot=found))

    def _update_prices(self, change: Callable[[Prices], Prices]) -> None:
        with self._lock:
            old, new = self._prices, change(self._prices)
            if (old.on_demand, old.spot) != (new.on_demand, new.spot):
                self._prices = new
                self._drop_views()

    def _drop_views(self) -> None:
        # Only to free memory: their keys can never be asked for again.
        self._build.cache_clear()
        self._with_shortages.cache_clear()

    def _shortages(self) -> Shortages:
        current = self.unavailable.current()
        if current != self._last_shortages:
            self._last_shortages = current
            self._with_shortages.cache_clear()  # To free memory: shortages seldom repeat.
        return current

    def observe_memory(self, instance_type: str, image_id: str, node_class: NodeClass, capacity: int) -> None:
        """Replace the estimate with a real Node's memory capacity, in bytes. The least one seen counts."""
        with self._lock:
            observed = self._observed.including(instance_type, image_id, node_class, capacity)
            if observed is not self._observed:
                self._observed = observed
                self._drop_views()

    def view(self, node_class: NodeClass, resolved: Resolved, tenancy: str = "default") -> View:
        shortages = self._shortages()
        zones = FrozenMap(sorted((subnet.zone, subnet.zone_id) for subnet in resolved.subnets))
        if not zones.keys() <= self.zone_ids.keys():
            self.zone_ids = FrozenMap(sorted({**self.zone_ids, **zones}.items()))
        full = zones.keys() - {s.zone for s in resolved.subnets if s.id not in shortages.full_subnets}
        inputs = ViewInputs(node_class, zones, resolved.images, tenancy, self._sizing, self._observed)
        return self._with_shortages(
            self._build(self.region, self._prices, inputs), shortages, frozenset(full)
        )

    def plain_view(self, tenancy: str = "default") -> View:
        """The catalog as a plain AL2023 class sees it, in every zone that has a subnet."""
        zones = self.zone_ids or FrozenMap(
            dict.fromkeys(sorted(frozenset().union(*self.region.zones_by_type.values())), "")
        )
        inputs = ViewInputs(plain_class(), zones, None, tenancy, self._sizing, ObservedMemory())
        view = self._build(self.region, self._prices, inputs)
        return self._with_shortages(view, self._shortages(), frozenset())

    @property
    def edition(self) -> Hashable:
        """Changes whenever `describe` or `zone_ids` may answer differently."""
        return self.region, self.zone_ids, self._observed

    def describe(self, instance_type: str, node_class: NodeClass, image_id: str) -> InstanceType | None:
        """One type, without offerings. None if the region no longer lists it."""
        hardware = self.region.hardware.get(instance_type)
        observed = self._observed.of(instance_type, image_id, node_class)
        return describe(hardware, node_class, self._sizing, observed) if hardware else None
