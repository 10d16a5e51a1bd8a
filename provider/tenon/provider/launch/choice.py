"""Which instance types to offer EC2 for a claim."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tenon.model import labels
from tenon.model.errors import NoCapacity
from tenon.model.instance_types import InstanceType
from tenon.model.pools.candidates import MOST_TYPES
from tenon.model.pools.min_values import label_values, unmet_min_values
from tenon.model.requirements import Requirement


def shortlists(
    types: Sequence[InstanceType], requirements: Sequence[Requirement]
) -> dict[str, list[InstanceType]]:
    """The types to offer in each capacity type, cheapest first, and spot before on-demand."""
    # A capacity type's minValues is met by the fallback, since one fleet buys only one.
    varied = [each for each in requirements if each.min_values and each.key != labels.CAPACITY_TYPE]
    ordinary = [each for each in types if not _is_exotic(each)]
    if ordinary and not unmet_min_values(ordinary, varied):
        types = ordinary
    on_demand = _cheapest_first(types, labels.ON_DEMAND, float("inf"))
    ceiling = _price(on_demand[0]) if on_demand and not varied else float("inf")
    found = {labels.SPOT: _cheapest_first(types, labels.SPOT, ceiling), labels.ON_DEMAND: on_demand}
    lists = {kind: _cut(each, varied) for kind, each in found.items() if each}
    usable = {kind: each for kind, each in lists.items() if not unmet_min_values(each, varied)}
    if not usable:
        why = unmet_min_values(next(iter(lists.values())), varied) if lists else "try again in 3 minutes"
        raise NoCapacity(f"EC2 lately had too little of what this claim allows; {why}")
    return usable


def _is_exotic(each: InstanceType) -> bool:
    special = labels.GPU_COUNT in each.labels or labels.ACCELERATOR_COUNT in each.labels
    return special or each.labels.get(labels.SIZE, "").startswith("metal")


def _price(each: InstanceType) -> float:
    return min(offering.price_per_hour for offering in each.offerings)


def _cheapest_first(types: Iterable[InstanceType], capacity_type: str, ceiling: float) -> list[InstanceType]:
    found = [
        replace(each, offerings=offerings)
        for each in types
        if (
            offerings := tuple(
                o for o in each.offerings if o.capacity_type == capacity_type and o.price_per_hour <= ceiling
            )
        )
    ]
    return sorted(found, key=lambda each: (_price(each), each.name))


def _cut(types: list[InstanceType], varied: Sequence[Requirement]) -> list[InstanceType]:
    """The cheapest types, after making room for the dearer ones that `minValues` needs."""
    needed: set[str] = set()
    for requirement in varied:
        seen: set[str] = set()
        for each in types:
            if len(seen) < requirement.min_values and (new := label_values([each], requirement.key) - seen):
                seen |= new
                needed.add(each.name)
    kept = {each.name for each in sorted(types, key=lambda each: each.name not in needed)[:MOST_TYPES]}
    return [each for each in types if each.name in kept]
