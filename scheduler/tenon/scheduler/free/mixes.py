"""Ways to buy a group again: nodes of one size, in one shape or two.

kube-scheduler gives every node about the same mix of pods, so each must be near that mix's proportions.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np

from tenon.model import labels
from tenon.model.quantity import CPU
from tenon.scheduler.free.groups import Group
from tenon.scheduler.packing.chooser import undominated
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import Mask, lowest, members, union
from tenon.scheduler.targets.offer_table import OfferTable, Vector

_SHARES = np.linspace(0, 0.5, 11)
# Nodes fill evenly, so each ends with about this much of a large pod's room unused.
_LEFT_OVER = 0.45
# A size that costs this much more than the best on paper is not tried.
_TOO_DEAR = 1.12
_MOST_SIZES = 6
_UNEVEN = 1.15


class Mix(NamedTuple):
    # Offers of the group's first cell. `share` of the nodes are `second`.
    first: int
    second: int
    share: float
    # How many nodes cover the pods' requests on paper, and how many are likely to hold them.
    least: float
    likely: float
    # Whether the cells get equal numbers of nodes, or the shares that they have in the exact plan.
    is_even: bool = True


@dataclass
class Shop:
    """Makes lists of offers for one group."""

    group: Group
    offer_table: OfferTable
    substitutes: Substitutes

    def __post_init__(self) -> None:
        sizes = self.group.sizes()
        self._demand = sizes.sum(axis=0)
        self._largest: Vector = tuple(
            map(max, zip(*{binding.pod_class.size for binding in self.group.bindings}, strict=True))
        )
        # The size of the pod that a unit of each resource is likeliest to be in.
        self._typical = (sizes**2).sum(axis=0) / np.maximum(self._demand, 1) * (sizes.std(axis=0) > 0)
        self._least_nodes = self.group.least_nodes()
        self._cells = list(self.group.cells) or [self.group.offers]
        self._by_type = self.offer_table.targets.by_value(labels.INSTANCE_TYPE)

    def mixes(self) -> list[Mix]:
        """The likeliest to be cheap come first."""
        by_size: dict[int, list[int]] = defaultdict(list)
        for position in self._front():
            by_size[self.offer_table.offers[position].type.capacity[CPU]].append(position)
        priced = sorted(sorted(self._of_one_size(offers)) for offers in by_size.values())[:_MOST_SIZES]
        found = [mix for cost, mix in sorted(sum(priced, [])) if cost <= _TOO_DEAR * priced[0][0][0]]
        costs = self.group.cells.values()
        if found and max(costs) * len(costs) > _UNEVEN * sum(costs):
            return [mix._replace(is_even=is_even) for mix in found for is_even in (True, False)]
        return found

    def _front(self) -> list[int]:
        """The offers that no cheaper one beats, that hold any of the pods, and that every cell has."""
        offer_table = self.offer_table
        positions = members(offer_table.holding(self._largest, self._cells[0])) if self.group.nodes else []
        usable = [
            position
            for position in map(int, positions)
            if all(cell & self._by_type[offer_table.offers[position].type.name] for cell in self._cells[1:])
        ]
        return [
            position
            for position in undominated(np.array(usable, np.intp), offer_table.room_table).tolist()
            if offer_table.serving(self._full(position), self._cells[0]) >> position & 1
        ]

    def _full(self, position: int) -> Vector:
        """About what the pods would take of such a node."""
        room = self.offer_table.room_table[position]
        return tuple(
            (self._demand / max(1, (self._demand / np.maximum(room, 1)).max())).astype(np.int64).tolist()
        )

    def _of_one_size(self, offers: list[int]) -> Iterator[tuple[float, Mix]]:
        """The best single shape, the best pair, and a pair halfway between them."""
        rooms, prices = self.offer_table.room_table[offers], self.offer_table.prices[offers]
        share = _SHARES[None, None, :]
        room = rooms[:, None, None] * (1 - share[..., None]) + rooms[None, :, None] * share[..., None]
        price = prices[:, None, None] * (1 - share) + prices[None, :, None] * share
        least, likely = (
            self._needed(room),
            self._needed(np.maximum(room - _LEFT_OVER * self._typical, room / 2)),
        )
        cost = price * likely
        single = int(cost[:, 0, 0].argmin())
        first, second, step = map(int, np.unravel_index(cost.argmin(), cost.shape))
        picks = {
            (single, single, 0),
            *(((first, second, step), (first, second, step // 2)) * (first != second)),
        }
        for pick in sorted(pick for pick in picks if pick[2] or pick[0] == pick[1]):
            mix = Mix(offers[pick[0]], offers[pick[1]], float(_SHARES[pick[2]]), least[pick], likely[pick])
            yield float(cost[pick]), mix

    def _needed(self, room: Floats) -> Floats:
        needed: Floats = np.maximum((self._demand / np.maximum(room, 1e-9)).max(axis=-1), self._least_nodes)
        return needed

    def nodes(self, mix: Mix, count: float) -> list[int]:
        """The offers for so many nodes. A fraction becomes one smaller node."""
        whole = int(count + 1e-9)
        cells = self._dealt(whole + 1, is_even=mix.is_even)
        found = []
        twins: dict[tuple[int, Mask], Iterator[int]] = {}
        owed = dict.fromkeys(self._cells, 0.5)
        for cell in cells[:whole]:
            owed[cell] += mix.share
            position = mix.second if owed[cell] >= 1 else mix.first
            owed[cell] %= 1
            if (position, cell) not in twins:
                own = lowest(cell & self._by_type[self.offer_table.offers[position].type.name])
                twins[position, cell] = cycle(self._in_any_zone(own))
            found.append(next(twins[position, cell]))
        if (rest := count - whole) > 1e-6:
            found += self.holding(
                np.array(self._full(mix.first)) * min(1, rest * max(1, 1 / count)), cells[-1]
            )
        return found

    def holding(self, demand: Floats, among: Mask = 0) -> list[int]:
        """As few equal nodes as hold the demand, and any one pod, at the lowest price."""
        offer_table, among = self.offer_table, among or union(self._cells)
        if not offer_table.serving(self._largest, among):
            return []
        count = 1
        while not (offers := offer_table.serving(self._at_least(demand / count), among)):
            count *= 2
        zones = cycle(self._in_any_zone(lowest(offers)))
        return [next(zones) for _ in range(count)]

    def _at_least(self, demand: Floats) -> Vector:
        return tuple(map(max, self._largest, map(int, demand)))

    def _in_any_zone(self, position: int) -> list[int]:
        return [twin for twin in self.substitutes.in_other_zones(position) if self.group.offers >> twin & 1]

    def _dealt(self, count: int, *, is_even: bool) -> Sequence[Mask]:
        """Every cell gets one node before any gets two."""
        if is_even or len(self._cells) == 1:
            return [self._cells[number % len(self._cells)] for number in range(count)]
        had, found = dict.fromkeys(self._cells, 0), []
        for _ in range(count):
            found.append(cell := min(had, key=lambda cell: had[cell] / max(self.group.cells[cell], 1e-9)))
            had[cell] += 1
        return found
