"""Chooses offers for the packer: the cheapest for a load, and those worth a trial filling."""

from collections.abc import Iterable
from math import fsum

import numpy as np

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.packing.load import Load, Purchase
from tenon.scheduler.targets.masks import Mask, flags_of, lowest, members, split
from tenon.scheduler.targets.offer_table import OfferTable

# So that a free offer still has a finite worth per dollar.
_LEAST_COST = 1e-9


class OfferChooser:
    def __init__(self, offer_table: OfferTable, budget: Budget, *, by_limits: bool = False) -> None:
        """With `by_limits`, an offer costs its share of its pool's limits, and price only breaks ties."""
        self.offer_table, self.budget, self._by_limits = offer_table, budget, by_limits
        self.costs: Floats = np.maximum(offer_table.prices, _LEAST_COST)
        self._fronts: dict[Mask, Indices] = {}
        if by_limits and budget.headroom:
            everything = np.arange(len(offer_table.offers))
            taken = self._shares(everything, offer_table.everything).max(axis=1) * self.costs.max()
            self.costs = np.where(taken > 0, taken + self.costs / 1000, self.costs)

    def _shares(self, positions: Indices, among: Mask) -> Floats:
        """By resource, how much each offer would take of what its pool has left."""
        charges, offers = self.budget.charges, len(self.offer_table.offers)
        shares = np.zeros((len(positions), len(charges)))
        for pool, headroom in self.budget.headroom.items():
            if own := self.offer_table.pools.get(pool, 0) & among:
                rows = flags_of(own, offers)[positions]
                for column, name in enumerate(charges):
                    if name in headroom.left:
                        shares[rows, column] = charges[name][positions[rows]] / max(1, headroom.left[name])
        return shares

    def cost(self, purchases: Iterable[Purchase]) -> float:
        return fsum(self.costs[purchase.offer] for purchase in purchases)

    def cheapest(self, load: Load, budget: Budget) -> int | None:
        """The offer to buy for a load, if any will take it."""
        offers = self.offer_table.serving(load.used, load.offers) & budget.launchable
        if not offers:
            return None
        if self._by_limits:
            positions = members(offers)
            return int(positions[self.costs[positions].argmin()])
        return lowest(offers)

    def candidates(self, among: Mask, masks: Iterable[Mask]) -> Indices:
        """`among`, less each offer that another for the same pods beats on cost, room and limits."""
        special = self.budget.limited | self.offer_table.min_values.governed
        cuts = [*masks, *(mask for mask in self.offer_table.pools.values() if mask & special)]
        return np.concatenate([self._front(part) for part in split(among, cuts)])

    def _front(self, part: Mask) -> Indices:
        if part not in self._fronts:
            positions = members(part)
            positions = positions[self.costs[positions].argsort(kind="stable")]
            merits = np.hstack([self.offer_table.room_table[positions], -self._shares(positions, part)])
            self._fronts[part] = positions[undominated(np.arange(len(positions)), merits)]
        return self._fronts[part]


def undominated(cheapest_first: Indices, merits: Floats) -> Indices:
    """Drop each position that an earlier one equals or beats in every column of `merits`."""
    kept = []
    rest = merits[cheapest_first].T
    while len(cheapest_first):
        kept.append(cheapest_first[0])
        better = (rest > rest[:, :1]).any(axis=0)
        cheapest_first, rest = cheapest_first[better], rest[:, better]
    return np.array(kept, np.intp)
