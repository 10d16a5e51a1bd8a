"""Which other offers could take a planned node's place without any pod or rule noticing."""

from tenon.model import labels
from tenon.scheduler.placing.state import State
from tenon.scheduler.sites.catalog import Vector
from tenon.scheduler.sites.masks import Mask, members
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.world import World


class StandIns:
    def __init__(self, world: World) -> None:
        self._catalog = catalog = world.catalog
        self._keys = sorted({tally.key for tally in world.tallies if not tally.is_local})
        masks = (
            mask for tally in world.tallies for mask in (tally.counted(catalog.sites), tally.daemon_offers)
        )
        self._sides = list(dict.fromkeys(masks))
        self._alike: dict[int, Mask] = {}
        self._twins: dict[int, list[int]] = {}

    def of(self, node: Node, state: State) -> Mask:
        return self.holding(node, state.used(node), state.suitable[node])

    def holding(self, node: Node, used: Vector, suitable: Mask) -> Mask:
        return self._catalog.holding(used, self._like(node.offer) & suitable)

    def in_other_zones(self, position: int) -> list[int]:
        """The offers that differ from this one only by a zone that no tally reads, itself included."""
        if position not in self._twins:
            catalog, offer = self._catalog, self._catalog.offers[position]
            same_type = self._like(position) & catalog.sites.by_value(labels.INSTANCE_TYPE)[offer.type.name]
            self._twins[position] = [
                twin
                for twin in members(same_type).tolist()
                if (other := catalog.offers[twin]).price == offer.price
                and _without_zone(other.place) == _without_zone(offer.place)
                # The packer has counted what is left of an offering, and would not see this node.
                and (twin == position or other.offering.count is None)
                and catalog.rooms[twin] == catalog.rooms[position]
                # Another zone may lack the types that meet minValues.
                and (twin == position or not catalog.min_values.governed >> twin & 1)
            ]
        return self._twins[position]

    def _like(self, position: int) -> Mask:
        """The available offers of the same pool that every tally would count as it counts this one."""
        if position not in self._alike:
            catalog, offer = self._catalog, self._catalog.offers[position]
            mask = catalog.pools[offer.pool.name] & catalog.available
            for key in self._keys:
                if (value := offer.label(key)) is not None:
                    mask &= catalog.sites.by_value(key)[value]
            for side in self._sides:
                mask &= side if side >> position & 1 else ~side
            self._alike[position] = mask
        return self._alike[position]


def _without_zone(node_labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in node_labels.items() if key not in labels.ZONE_KEYS}
