"""The offers that could replace a planned node's with every pod and rule still satisfied."""

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import Mask, members
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import Vector
from tenon.scheduler.targets.offers import is_zone_key


class Substitutes:
    def __init__(self, compiled: CompiledProblem) -> None:
        self._offer_table = offer_table = compiled.offer_table
        self._keys = sorted({tally.key for tally in compiled.tallies if not tally.is_local})
        masks = (
            mask
            for tally in compiled.tallies
            for mask in (tally.counted(offer_table.targets), tally.daemon_offers)
        )
        self._sides = list(dict.fromkeys(masks))
        self._alike: dict[tuple[int, bool], Mask] = {}
        self._twins: dict[int, list[int]] = {}

    def of(self, node: SimulatedNode, state: SimulatedCluster) -> Mask:
        return self.holding(node, state.used(node), state.suitable[node])

    def holding(self, node: SimulatedNode, used: Vector, suitable: Mask) -> Mask:
        return self._offer_table.holding(used, self.like(node.offer) & suitable)

    def in_other_zones(self, position: int) -> list[int]:
        """The offers that differ from this one only by a zone that no tally reads, itself included."""
        if position not in self._twins:
            offer_table, offer = self._offer_table, self._offer_table.offers[position]
            same_type = (
                self.like(position) & offer_table.targets.by_value(labels.INSTANCE_TYPE)[offer.type.name]
            )
            self._twins[position] = [
                twin
                for twin in members(same_type).tolist()
                if (other := offer_table.offers[twin]).price == offer.price
                and _without_zone(other.place) == _without_zone(offer.place)
                # The packer has counted what is left of an offering, and would not see this node.
                and (twin == position or (other.offering.count is None and not other.offering.one_zone_of))
                and offer_table.rooms[twin] == offer_table.rooms[position]
                # Another zone may lack the types that meet minValues.
                and (twin == position or not offer_table.min_values.governed >> twin & 1)
            ]
        return self._twins[position]

    def in_any_pool(self, offers: Mask) -> Mask:
        """The offers of all pools that every tally would count as it counts one of these."""
        mask = self._offer_table.everything
        for key in self._keys:
            if not offers & ~self._offer_table.targets.having(key):
                mask &= self._offer_table.targets.domains(key, offers)
        for side in self._sides:
            mask &= (side if offers & side else 0) | (~side if offers & ~side else 0)
        return mask

    def like(self, position: int, *, in_any_zone: bool = False) -> Mask:
        """The available offers of the same pool that every tally would count as it counts this one."""
        if (position, in_any_zone) not in self._alike:
            offer_table, offer = self._offer_table, self._offer_table.offers[position]
            mask = offer_table.pools[offer.pool.name] & offer_table.available
            for key in self._keys:
                if (value := offer.label(key)) is not None and not (in_any_zone and is_zone_key(key)):
                    mask &= offer_table.targets.by_value(key)[value]
            for side in self._sides:
                mask &= side if side >> position & 1 else ~side
            self._alike[position, in_any_zone] = mask
        return self._alike[position, in_any_zone]


def _without_zone(node_labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in node_labels.items() if key not in labels.ZONE_KEYS}
