"""Which instance types to offer EC2 for a claim."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tenon.model import labels
from tenon.model.errors import InvalidInput, NoCapacity
from tenon.model.instance_types import InstanceType
from tenon.model.pools.matching import narrowed
from tenon.model.quantity import Resources, format_amount
from tenon.model.requirements import Requirement
from tenon.provider.catalog.views import View

MOST_TYPES = 60


def capable(view: View, requirements: Sequence[Requirement], resources: Resources) -> list[InstanceType]:
    """The types that could ever serve, whether or not EC2 has any now."""
    matching = narrowed(view.types, requirements)
    if not matching:
        raise _never(_unmet(view, requirements), "requirements")
    suitable = [each for each in matching if not each.unsuitable and each.offerings]
    if not suitable:
        why = matching[0].unsuitable or "no zone of the class's subnets offers it"
        problem = f"the class can launch no type that meets them; for {matching[0].name}, {why}"
        raise _never(problem, "requirements")
    fitting = [each for each in suitable if each.allocatable.holds(resources)]
    if not fitting:
        raise _never(_too_large(suitable, resources), "resources")
    if lacking := short_of_values(fitting, requirements):
        raise _never(lacking, "requirements")
    if any(each.min_values > MOST_TYPES for each in requirements):
        raise _never(f"a fleet has at most {MOST_TYPES} types, so minValues cannot be more", "requirements")
    return fitting


def _never(problem: str, field: str) -> InvalidInput:
    return InvalidInput(problem, field=field, reason="UNSATISFIABLE")


def _unmet(view: View, requirements: Sequence[Requirement]) -> str:
    """Names the requirement that removed the last type."""
    left: Sequence[InstanceType] = view.types
    for each in requirements:
        if not (left := narrowed(left, [each])):
            alone = not narrowed(view.types, [each])
            return f"no instance type meets {each}" + ("" if alone else " together with the others")
    return "the region lists no instance type"


def _too_large(types: Sequence[InstanceType], resources: Resources) -> str:
    for name, amount in sorted(resources.items()):
        if amount > (most := max(each.allocatable[name] for each in types)):
            asked, had = format_amount(name, amount), format_amount(name, most)
            return f"asks for {asked} {name}; the most that an allowed type has is {had}"
    return "no allowed type has all of these at once"


def short_of_values(types: Sequence[InstanceType], requirements: Iterable[Requirement]) -> str:
    """Says which `minValues` the types break, if any."""
    # A custom label's value is chosen before the launch, so EC2 is offered no choice of it.
    for each in (each for each in requirements if each.key in labels.WELL_KNOWN):
        if each.min_values and len(found := _values(types, each.key)) < each.min_values:
            return f"{each.key} has minValues {each.min_values}, and only {len(found)} can be had"
    return ""


def _values(types: Iterable[InstanceType], key: str) -> set[str]:
    labelled = (found for each in types for found in (each.labels, *(o.labels for o in each.offerings)))
    return {found[key] for found in labelled if key in found}


def in_stock(types: Iterable[InstanceType], avoid: frozenset[tuple[str, str]]) -> list[InstanceType]:
    stocked = []
    for each in types:
        offerings = tuple(o for o in each.offerings if o.available and (each.name, o.zone) not in avoid)
        if offerings:
            stocked.append(each if offerings == each.offerings else replace(each, offerings=offerings))
    return stocked


def shortlists(
    types: Sequence[InstanceType], requirements: Sequence[Requirement]
) -> dict[str, list[InstanceType]]:
    """The types to offer in each capacity type, cheapest first, and spot before on-demand."""
    # A capacity type's minValues is met by the fallback, since one fleet buys only one.
    varied = [each for each in requirements if each.min_values and each.key != labels.CAPACITY_TYPE]
    ordinary = [each for each in types if not _is_exotic(each)]
    if ordinary and not short_of_values(ordinary, varied):
        types = ordinary
    on_demand = _cheapest_first(types, labels.ON_DEMAND, float("inf"))
    ceiling = _price(on_demand[0]) if on_demand and not varied else float("inf")
    found = {labels.SPOT: _cheapest_first(types, labels.SPOT, ceiling), labels.ON_DEMAND: on_demand}
    lists = {kind: _cut(each, varied) for kind, each in found.items() if each}
    usable = {kind: each for kind, each in lists.items() if not short_of_values(each, varied)}
    if not usable:
        why = short_of_values(next(iter(lists.values())), varied) if lists else "try again in 3 minutes"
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
            if len(seen) < requirement.min_values and (new := _values([each], requirement.key) - seen):
                seen |= new
                needed.add(each.name)
    kept = {each.name for each in sorted(types, key=lambda each: each.name not in needed)[:MOST_TYPES]}
    return [each for each in types if each.name in kept]
