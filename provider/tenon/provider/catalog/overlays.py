"""What NodeOverlays make of one instance type. They come strongest first, as `Manifests` orders them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tenon.model.instance_types import InstanceType, Offering
from tenon.model.manifests import NodeOverlay
from tenon.model.quantity import HUGEPAGES_PREFIX, MEMORY, Resources
from tenon.model.requirements import all_match
from tenon.provider.catalog.devices import possible_on
from tenon.provider.catalog.hardware import Hardware


def overlaid(
    instance_type: InstanceType, hardware: Hardware, overlays: Sequence[NodeOverlay]
) -> InstanceType:
    if not overlays:
        return instance_type
    offerings, capacity = list(instance_type.offerings), dict[str, int]()
    offering_keys = {key for offering in offerings for key in offering.labels}
    for overlay in overlays:
        on_offering = [r for r in overlay.requirements if r.key in offering_keys]
        on_type = (r for r in overlay.requirements if r.key not in offering_keys)
        if not all_match(on_type, instance_type.labels):
            continue
        chosen = [
            index for index, offering in enumerate(offerings) if all_match(on_offering, offering.labels)
        ]
        if chosen:
            capacity = {**overlay.capacity, **capacity}
        for index in chosen:
            if overlay.sets_price and not (offerings[index].price_is_overlaid or offerings[index].is_prepaid):
                offerings[index] = _repriced(offerings[index], overlay)
    return with_capacity(instance_type.with_offerings(tuple(offerings)), possible_on(hardware, capacity))


def _repriced(offering: Offering, overlay: NodeOverlay) -> Offering:
    return replace(
        offering,
        price_per_hour=overlay.priced(offering.price_per_hour),
        price_is_estimate=offering.price_is_estimate and overlay.price is None,
        price_is_overlaid=True,
    )


def with_capacity(instance_type: InstanceType, added: Mapping[str, int]) -> InstanceType:
    """`added` replaces what the type has of the same resources."""
    if not added:
        return instance_type
    capacity = instance_type.capacity
    pages = sum(
        amount - capacity[name] for name, amount in added.items() if name.startswith(HUGEPAGES_PREFIX)
    )
    allocatable = Resources({**instance_type.allocatable, **added}) - {MEMORY: pages}
    found = replace(
        instance_type,
        capacity=Resources({**capacity, **added}).without_zeros(),
        allocatable=Resources({n: amount for n, amount in allocatable.items() if amount or n not in added}),
        overlaid_capacity=Resources(added),
    )
    if found.unsuitable or allocatable[MEMORY]:
        return found
    offerings = tuple(replace(offering, available=False) for offering in found.offerings)
    return replace(
        found, offerings=offerings, unsuitable="an overlay's hugepages would take all of its memory"
    )
