"""The capacity reservations that pools can launch into, and how much of each stands unused."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from tenon.model import labels
from tenon.model.instance_types import InstanceType, Offering
from tenon.scheduler.plan import Plan
from tenon.scheduler.problem import PoolOffer


def reservations_of(pools: Iterable[PoolOffer]) -> dict[str, tuple[InstanceType, Offering]]:
    """By id, each with the offering that has the most slots left."""
    selecting = (
        own for own in pools if own.node_class and own.node_class.capacity_reservation_selector_terms
    )
    catalogs = {id(own.instance_types): own.instance_types for own in selecting}.values()
    found = [(kind, own) for kinds in catalogs for kind in kinds for own in kind.offerings if own.is_prepaid]
    return {own.count_of: (kind, own) for kind, own in sorted(found, key=lambda pair: pair[1].count or 0)}


def with_unused_noted(plan: Plan, pools: Iterable[PoolOffer]) -> Plan:
    planned = Counter(node.labels.get(labels.RESERVATION_ID) for node in plan.nodes)
    notes = [
        f"the capacity reservation {key} is paid for, and {left} of its {kind.name} in {own.zone} stay unused"
        for key, (kind, own) in sorted(reservations_of(pools).items())
        if (left := (own.count or 0) - planned[key]) > 0
    ]
    return replace(plan, warnings=(*plan.warnings, *notes)) if notes else plan
