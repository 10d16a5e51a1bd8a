"""The replacement of a node whose pods are not known: the cheapest allowed type that is as large."""

from tenon.model import labels
from tenon.model.commitments.kinds import usage_of_offering
from tenon.model.instance_types import InstanceType
from tenon.model.pools.candidates import available
from tenon.model.pools.matching import combined, narrowed
from tenon.model.quantity import CPU
from tenon.scheduler.billing.bill import BilledNode
from tenon.scheduler.problem import PoolOffer


class LikeForLike:
    def __init__(self, source: PoolOffer) -> None:
        allowed = narrowed(source.instance_types, combined(source.pool, ()))
        self._types = available((kind for kind in allowed if not kind.unsuitable), frozenset())
        self._found: dict[tuple[str, str, str], BilledNode | None] = {}

    def replacement(self, node: BilledNode, kind: InstanceType) -> BilledNode | None:
        key = (kind.name, node.zone, node.reservation or node.capacity_type)
        if key not in self._found:
            self._found[key] = self._cheapest(node, kind)
        found = self._found[key]
        return found and found._replace(name=f"{node.name}-replacement")

    def _cheapest(self, node: BilledNode, old: InstanceType) -> BilledNode | None:
        choices = [
            (kind, offering)
            for kind in self._types
            if kind.capacity[CPU] >= old.capacity[CPU] and _memory(kind) >= _memory(old)
            for offering in kind.offerings
            # Slots are counted, so only a node that has one is given one.
            if not offering.is_prepaid or offering.count_of == node.reservation
        ]
        if not choices:
            return None
        # It is bought as before if it may be, since spot's saving would be none of the change's doing.
        kind, offering = min(
            choices,
            key=lambda choice: (
                choice[1].capacity_type != node.capacity_type,
                choice[1].price_per_hour,
                choice[1].zone != node.zone,
                choice[0].name,
            ),
        )
        return node._replace(
            instance_type=kind.name,
            zone=offering.zone,
            capacity_type=offering.capacity_type,
            price_per_hour=offering.price_per_hour,
            price_is_estimate=offering.price_is_estimate,
            allocatable=kind.allocatable,
            usage=usage_of_offering(kind, offering),
            reservation=offering.count_of if offering.is_prepaid else "",
        )


def _memory(kind: InstanceType) -> int:
    """As advertised. The capacity is less, by an amount that differs between types."""
    return int(kind.labels.get(labels.INSTANCE_MEMORY, 0))
