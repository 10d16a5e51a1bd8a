"""Turns a mix and a sum of money into one group's new nodes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import cycle

import numpy as np

from tenon.model import labels
from tenon.scheduler.free.groups import Group
from tenon.scheduler.free.mixes import Blend, Demand, Mix, Mixer
from tenon.scheduler.packing.chooser import undominated
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import Mask, lowest, members, union
from tenon.scheduler.targets.offer_table import OfferTable, Vector

# Cells whose costs differ by less are taken to need the same.
_UNEVEN = 1.15


class Shop:
    def __init__(self, group: Group, offer_table: OfferTable, substitutes: Substitutes) -> None:
        self._group, self._offer_table, self._substitutes = group, offer_table, substitutes
        self._sizes = group.sizes()
        self._total = self._sizes.sum(axis=0)
        distinct = {binding.pod_class.size for binding in group.bindings}
        self._largest: Vector = tuple(map(max, zip(*distinct, strict=True)))
        self._cells = list(group.cells) or [group.offers]
        self._by_type = offer_table.targets.by_value(labels.INSTANCE_TYPE)
        costs = list(group.cells.values())
        is_uneven = group.has_fixed_cells and costs and max(costs) * len(costs) > _UNEVEN * sum(costs)
        self._weights = [max(cost, 1e-9) for cost in costs] if is_uneven else [1.0] * len(self._cells)

    @cached_property
    def mixer(self) -> Mixer:
        typical = (self._sizes**2).sum(axis=0) / np.maximum(self._total, 1) * (self._sizes.std(axis=0) > 0)
        demand = Demand(self._total, typical, self._largest[0], self._group.least_nodes())
        return Mixer(self._offer_table, self._front(), demand)

    def nodes(self, mix: Mix, dollars: float, stride: int) -> list[int]:
        """The offers of one in `stride` of the nodes. What buys no whole node buys a smaller one."""
        prices = self._offer_table.prices
        found = list(_blended(mix.fixed, round(mix.fixed_count / stride)))
        each = max(sum(prices[position] * share for position, share in mix.rest), 1e-9)
        whole, fraction = divmod(max(0, dollars / stride - prices[found].sum()) / each + 1e-9, 1)
        found = self._dealt([*found, *_blended(mix.rest, int(whole))])
        if fraction > 0.01:
            room = self._offer_table.room_table[mix.rest[0][0]]
            found += self.holding(self._total * fraction * 0.98 / (self._total / np.maximum(room, 1)).max())
        return found

    def enlarged(self, position: int, times: tuple[float, float]) -> int:
        """The cheapest offer like this one with so many times its CPU and memory, if there is one."""
        cpu, memory, *others = self._offer_table.rooms[position]
        room = (int(cpu * times[0]), int(memory * times[1]), others[0], *self._largest[3:])
        offers = self._offer_table.serving(room, self._substitutes.like(position) & self._group.offers)
        return lowest(offers) if offers else position

    def holding(self, demand: Floats) -> list[int]:
        """As few equal nodes as hold the demand, and any one pod, at the lowest price."""
        offer_table, among = self._offer_table, union(self._cells)
        if not offer_table.serving(self._largest, among):
            return []
        count = 1
        while not (
            offers := offer_table.serving(tuple(map(max, self._largest, map(int, demand / count))), among)
        ):
            count *= 2
        zones = cycle(self._in_any_zone(lowest(offers)))
        return [next(zones) for _ in range(count)]

    def _front(self) -> list[int]:
        """The offers that no cheaper one beats, that hold any of the pods, and that every cell has."""
        offer_table, first = self._offer_table, self._cells[0]
        usable = offer_table.holding(self._largest, first)
        for cell in self._cells[1:]:
            usable &= offer_table.targets.domains(labels.INSTANCE_TYPE, cell)
        front: list[int] = undominated(members(usable), offer_table.room_table).tolist()
        if not first & offer_table.min_values.governed:
            return front
        return [position for position in front if offer_table.serving(self._filling(position), first)]

    def _filling(self, position: int) -> Vector:
        nodes = (self._total / np.maximum(self._offer_table.room_table[position], 1)).max()
        return tuple(map(int, self._total / max(1, nodes)))

    def _dealt(self, positions: list[int]) -> list[int]:
        """Each node goes to the cell that has least for its weight, the dearest nodes first."""
        offers, had = self._offer_table.offers, [0.0] * len(self._cells)
        twins: dict[tuple[int, Mask], Iterator[int]] = {}
        found = []
        for position in sorted(positions, reverse=True):
            number = had.index(min(had))
            had[number] += (offers[position].price + 1e-9) / self._weights[number]
            if (key := (position, self._cells[number])) not in twins:
                twins[key] = cycle(
                    self._in_any_zone(lowest(key[1] & self._by_type[offers[position].type.name]))
                )
            found.append(next(twins[key]))
        return found

    def _in_any_zone(self, position: int) -> list[int]:
        return [twin for twin in self._substitutes.in_other_zones(position) if self._group.offers >> twin & 1]


def _blended(blend: Blend, count: int) -> Iterator[int]:
    done = 0.0
    for position, share in blend:
        yield from [position] * (round((done + share) * count) - round(done * count))
        done += share
