"""Takes the most wasteful nodes apart and buys again for their pods, with whole nodes in mind from the start.

The greedy packer ends on ever smaller nodes, each of which pays for its own daemons and reserves. That is
little in a large plan, and most of the gap to the bound in a small one.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from math import ceil, fsum

import numpy as np

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.combinations import MOST_NODES, cheap_combinations, with_proportions
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.packing.fill import fill, urgency_of
from tenon.scheduler.packing.load import Item, Load, Purchase
from tenon.scheduler.packing.unpacked import Draft, Unpacked
from tenon.scheduler.targets.masks import Mask

_GROUP_SIZES = (8, 5, 3, 2)
_MOST_GROUPS = 40
# A saving must be more than rounding.
_CHEAPER = 1 - 1e-6


class Repack:
    def __init__(self, chooser: OfferChooser, budget: Budget, tick: Callable[[int], None]) -> None:
        self._chooser, self.budget, self._tick = chooser, budget, tick

    def improved(self, purchases: list[Purchase], negligible: float) -> list[Purchase]:
        ranked = sorted(purchases, key=lambda purchase: -purchase.waste)
        most = _MOST_GROUPS * _GROUP_SIZES[0]
        nodes, settled = dict(enumerate(ranked[:most])), ranked[most:]
        numbers = count(len(nodes))
        tried: set[frozenset[int]] = set()
        while len(tried) < _MOST_GROUPS and (group := self._next_group(nodes, tried, negligible)):
            tried.add(frozenset(group))
            self._tick(0)
            if better := self._repacked([nodes[number] for number in group]):
                for number in group:
                    del nodes[number]
                nodes.update(zip(numbers, better, strict=False))
        return [*settled, *nodes.values()]

    def _next_group(
        self, nodes: dict[int, Purchase], tried: set[frozenset[int]], negligible: float
    ) -> list[int]:
        ranked = sorted(nodes, key=lambda number: -nodes[number].waste)
        for start in range(min(len(ranked), _MOST_GROUPS)):
            if nodes[ranked[start]].waste * _GROUP_SIZES[0] <= negligible:
                break
            group: list[int] = []
            common = self._chooser.offer_table.available
            for number in islice(ranked, start, None):
                if len(group) < _GROUP_SIZES[0] and (shared := common & _offers(nodes[number])):
                    group.append(number)
                    common = shared
            for size in _GROUP_SIZES:
                waste = fsum(nodes[number].waste for number in group[:size])
                if waste > negligible and frozenset(group[:size]) not in tried:
                    return group[:size]
        return []

    def _repacked(self, group: list[Purchase]) -> list[Purchase]:
        offer_table, budget = self._chooser.offer_table, self.budget
        wanted: Counter[Item] = Counter()
        common = offer_table.available
        for purchase in group:
            budget = budget.after(offer_table.offers[purchase.offer], -1)
            common &= _offers(purchase)
            for item, copies in purchase.contents:
                wanted[item] += copies
        unpacked = Unpacked(wanted)
        least_nodes = ceil(unpacked.nodes_needed().max())
        if least_nodes > MOST_NODES or not common & budget.launchable:
            return []
        offers = self._chooser.candidates(common & budget.launchable, ())
        offers = offers[self._chooser.costs[offers].argsort(kind="stable")]
        rooms, before = offer_table.room_table[offers], self._chooser.cost(group)
        found = cheap_combinations(
            self._chooser.costs[offers],
            *with_proportions(rooms, unpacked.sizes, unpacked.left),
            least_nodes,
            before * _CHEAPER,
        )
        # Each pod must at least fit one of the nodes. The largest in each resource stand for the rest.
        fits = (unpacked.sizes.T[unpacked.sizes.argmax(axis=1)][:, None, :] <= rooms).all(axis=2)
        found = [combination for combination in found if fits[:, combination].any(axis=1).all()]
        for attempt in _attempts(found, rooms, unpacked.sizes @ unpacked.left):
            if filled := self._filled(unpacked, attempt, budget):
                better, left = filled
                after = self._chooser.cost(better)
                if after >= before and budget.counted:
                    continue  # The set took more of an offering than there is, and dearer ones stood in.
                self.budget = left
                waste = fsum(purchase.waste for purchase in group) - (before - after)
                return [
                    purchase._replace(waste=waste * self._chooser.cost([purchase]) / after)
                    for purchase in better
                ]
        return []

    def _filled(
        self, unpacked: Unpacked, rooms: Floats, budget: Budget
    ) -> tuple[list[Purchase], Budget] | None:
        """Fill the nodes from the last to the first."""
        drafts: list[Draft] = []
        for nodes in range(len(rooms), 0, -1):
            tightness = unpacked.sizes @ unpacked.left / np.maximum(rooms[:nodes].sum(axis=0), 1.0)
            if tightness.max() > 1 or not tightness.any():
                break
            weights = (tightness / tightness.max()) ** 4 + 1e-3
            drafts.append(
                fill(unpacked, unpacked.buckets(), rooms[nodes - 1], weights, urgency_of(unpacked, nodes))
            )
            unpacked.take_out(drafts[-1])
        complete = not unpacked.left.any()
        for draft in drafts:
            unpacked.put_back(draft)
        if not complete:
            return None
        purchases = []
        for draft in (draft for draft in drafts if draft.entries):
            if (offer := self._chooser.cheapest(draft, budget)) is None:
                return None
            purchases.append(Purchase(offer, draft.contents()))
            budget = budget.after(self._chooser.offer_table.offers[offer])
        return purchases, budget


def _attempts(found: list[tuple[int, ...]], rooms: Floats, demand: Floats) -> Iterator[Floats]:
    """The cheapest sets are the tightest, so after a few of them take ever longer steps.

    The node that is hardest to fill should go while there is most to choose from. That is the smallest, or
    else the one whose proportions are least like the pods'.
    """
    for index in (0, 1, 2, 3, 4, 6, 9, 13, 21, 34, 55, 89, 144):
        if index < len(found):
            yield (chosen := rooms[list(found[index])])
            shares = np.log(np.maximum(chosen[:, :2], 1.0) / np.maximum(demand[:2], 1.0))
            order = np.abs(shares[:, 0] - shares[:, 1]).round(1).argsort(kind="stable")
            if (np.diff(order) < 0).any():
                yield chosen[order]


def _offers(purchase: Purchase) -> Mask:
    return Load.of(purchase.contents).offers
