"""Chooses offers for the packer: the cheapest for a load, and those worth a trial filling."""

from collections.abc import Iterable

import numpy as np

from tenon.model.pools.limits import charge
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.packing.load import Load
from tenon.scheduler.targets.masks import Mask, lowest, members, split
from tenon.scheduler.targets.offer_table import OfferTable

# So that a free offer still has a finite worth per dollar.
_LEAST_COST = 1e-9


class OfferChooser:
    def __init__(self, offer_table: OfferTable, budget: Budget, *, by_limits: bool = False) -> None:
        """With `by_limits`, an offer costs its share of its pool's limits, and price only breaks ties."""
        self.offer_table, self.budget, self._by_limits = offer_table, budget, by_limits
        self.costs: Floats = np.maximum(offer_table.prices, _LEAST_COST)
        self._merits = offer_table.room_table
        self._fronts: dict[Mask, Indices] = {}
        if budget.headroom:
            names = sorted({name for headroom in budget.headroom.values() for name in headroom.limits})
            shares = np.zeros((len(offer_table.offers), len(names)))
            for position in members(budget.limited).tolist():
                offer = offer_table.offers[position]
                for name in offer.pool.limits:
                    left = max(1, budget.headroom[offer.pool.name].left[name])
                    shares[position, names.index(name)] = charge(offer.type.capacity, name) / left
            self._merits = np.hstack([self._merits, -shares])
            if by_limits:
                taken = shares.max(axis=1) * self.costs.max()
                self.costs = np.where(taken > 0, taken + self.costs / 1000, self.costs)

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
            self._fronts[part] = undominated(
                positions[self.costs[positions].argsort(kind="stable")], self._merits
            )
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
