"""The offerings of the region's types, which classes with the same zones have in common."""

from collections.abc import Iterator
from functools import cached_property

from tenon.model import labels
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import Offering, offering_labels
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.prices import Prices
from tenon.provider.catalog.region import Region


class Market:
    """What is for sale in some zones under one tenancy. A type's offerings are made when first asked for."""

    def __init__(self, region: Region, prices: Prices, zone_ids: FrozenMap[str, str], tenancy: str) -> None:
        self.region, self.tenancy = region, tenancy
        self._prices, self._zone_ids = prices, zone_ids
        self._offerings: dict[tuple[str, bool], tuple[Offering, ...] | None] = {}

    def offerings(self, hardware: Hardware, available: bool) -> tuple[Offering, ...] | None:
        """None if the type has no price."""
        key = (hardware.name, available)
        if key not in self._offerings:
            is_priced = self._prices.on_demand_price(hardware)
            self._offerings[key] = tuple(self._list(hardware, available)) if is_priced else None
        return self._offerings[key]

    @cached_property
    def offering_keys(self) -> tuple[str, ...]:
        """The keys of the labels that come from offerings."""
        offered = (self.offerings(hardware, True) or () for hardware in self.region.hardware.values())
        return tuple(dict.fromkeys(key for found in offered for offering in found for key in offering.labels))

    def _list(self, hardware: Hardware, available: bool) -> Iterator[Offering]:
        on_demand = self._prices.on_demand_price(hardware)
        for zone, zone_id in self._zone_ids.items():
            if not on_demand or zone not in self.region.zones_by_type.get(hardware.name, ()):
                continue
            spot = self._prices.spot_price(hardware, zone)
            for capacity_type, price in ((labels.ON_DEMAND, on_demand), (labels.SPOT, spot)):
                if price and capacity_type in hardware.usage_classes:
                    yield Offering(
                        offering_labels(zone, zone_id, capacity_type),
                        price.per_hour,
                        # The prices read are those of shared hardware.
                        price_is_estimate=price.is_estimate or self.tenancy != "default",
                        available=available,
                    )
