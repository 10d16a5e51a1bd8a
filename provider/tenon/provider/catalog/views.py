"""Joins hardware, zones, images and prices into one class's view of the catalog."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar, cast

from tenon.model import labels
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import InstanceType, Offering, offering_labels
from tenon.model.manifests import NodeClass
from tenon.provider.catalog.describe import Sizing, describe
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.observed import ObservedMemory
from tenon.provider.catalog.prices import Price, Prices
from tenon.provider.catalog.region import Region
from tenon.provider.catalog.unavailable import Shortages
from tenon.provider.classes.images import Image, image_for

T = TypeVar("T", bound=Hashable)

NO_PRICE = "it has no price"


@dataclass(frozen=True, slots=True)
class ViewInputs:
    """The inputs of a view, apart from the region and its prices."""

    node_class: NodeClass
    zone_ids: FrozenMap[str, str]
    # None to take it that every type has an image.
    images: tuple[Image, ...] | None
    tenancy: str
    sizing: Sizing
    observed_memory: ObservedMemory


@dataclass(frozen=True, eq=False)
class View:
    """The instance types as one class sees them.

    It is the same object for as long as nothing in it changes, so it is a cheap cache key.
    """

    types: tuple[InstanceType, ...]


def build_view(region: Region, prices: Prices, inputs: ViewInputs) -> View:
    return View(
        tuple(_instance_type(hardware, region, prices, inputs) for hardware in region.hardware.values())
    )


def _instance_type(hardware: Hardware, region: Region, prices: Prices, inputs: ViewInputs) -> InstanceType:
    bare = describe(hardware, inputs.node_class, inputs.sizing)
    image = image_for(inputs.images or (), bare.labels)
    if image and (observed := inputs.observed_memory.of(hardware.name, image.id, inputs.node_class)):
        bare = describe(hardware, inputs.node_class, inputs.sizing, observed)
    price = prices.on_demand_price(hardware)
    unsuitable = bare.unsuitable
    if not price:
        unsuitable = NO_PRICE
    elif not unsuitable and not image and inputs.images is not None:
        unsuitable = "none of the class's images suits it"
    zones = [zone for zone in inputs.zone_ids if zone in region.zones_by_type.get(hardware.name, ())]
    offerings = _offerings(hardware, zones, price, prices, inputs, not unsuitable) if price else ()
    type_labels = bare.labels
    if type_labels.get(labels.TENANCY) != inputs.tenancy:
        type_labels = FrozenMap({**type_labels, labels.TENANCY: inputs.tenancy})
    return InstanceType(
        hardware.name,
        _shared(type_labels),
        _shared(bare.capacity),
        _shared(bare.allocatable),
        _shared(tuple(offerings)),
        unsuitable,
    )


def _offerings(
    hardware: Hardware,
    zones: list[str],
    on_demand: Price,
    prices: Prices,
    inputs: ViewInputs,
    available: bool,
) -> Iterator[Offering]:
    for zone in zones:
        spot = prices.spot_price(hardware.name, zone, on_demand)
        for capacity_type, price in ((labels.ON_DEMAND, on_demand), (labels.SPOT, spot)):
            if price and capacity_type in hardware.usage_classes:
                # The prices read are those of shared hardware.
                is_estimate = price.is_estimate or inputs.tenancy != "default"
                own_labels = offering_labels(zone, inputs.zone_ids[zone], capacity_type)
                yield Offering(own_labels, price.per_hour, price_is_estimate=is_estimate, available=available)


@lru_cache(maxsize=12_000, typed=True)
def _first_equal(value: Hashable) -> Hashable:
    return value


def _shared(value: T) -> T:
    """Most classes see most types alike; sharing the equal parts keeps a further view small."""
    return cast(T, _first_equal(value))


def with_shortages(view: View, shortages: Shortages, full_zones: frozenset[str]) -> View:
    if not shortages.pools and not full_zones:
        return view

    def updated(instance_type: InstanceType) -> InstanceType:
        offerings = tuple(
            replace(offering, exhausted=True, available=False)
            if offering.zone in full_zones
            or shortages.covers(instance_type.name, offering.zone, offering.capacity_type)
            else offering
            for offering in instance_type.offerings
        )
        return instance_type.with_offerings(offerings)

    return View(tuple(map(updated, view.types)))
