"""Cheap sets of whole nodes that have room for a demand."""

from functools import cached_property
from itertools import product

import numpy as np

from tenon.model.quantity import CPU
from tenon.scheduler.packing.chooser import undominated
from tenon.scheduler.packing.cover import Cover, Floats, Indices
from tenon.scheduler.targets.masks import Mask, members
from tenon.scheduler.targets.offer_table import OfferTable

# A node counts for this much more with each doubling beyond this size, since its failure takes more down.
_SMALL_ENOUGH, _PER_DOUBLING = 32_000, 0.015


class Covers:
    """Of one set of offers. Each method gives the positions of the nodes' offers, or None."""

    def __init__(self, offer_table: OfferTable, offers: Mask) -> None:
        front = undominated(members(offers), offer_table.room_table)
        if offers & offer_table.min_values.governed:
            # A node must leave its pool a choice of types when it is nearly full.
            nearly = (offer_table.room_table[front] * 0.9).astype(np.int64).tolist()
            front = front[[bool(offer_table.serving(tuple(room), offers)) for room in nearly]]
        cores = np.array([offer_table.offers[position].type.capacity[CPU] for position in front.tolist()])
        self._offers: Indices = front
        self._rooms = offer_table.room_table[front]
        doublings = np.log2(np.maximum(cores / _SMALL_ENOUGH, 1))
        # The least cost keeps a free offer from being bought without end.
        self._costs = np.maximum(offer_table.prices[front], 1e-9 * cores) * (1 + _PER_DOUBLING * doublings)

    def worth(self, demand: Floats) -> Floats:
        """What a unit of each resource costs, to whoever buys this demand in any fractions."""
        if not len(self._offers):
            return np.zeros(len(demand))
        return self._programme.solve(np.append(demand, 0))[1][:-1]

    def equal(self, demand: Floats, least_nodes: int) -> list[int] | None:
        """Nodes of one offer."""
        if not len(self._offers):
            return None
        counts = np.ceil((demand / np.maximum(self._rooms, 1e-9)).max(axis=1)).clip(max(1, least_nodes))
        counts[((self._rooms == 0) & (demand > 0)).any(axis=1)] = np.inf
        best = (counts * self._costs).argmin()
        return [int(self._offers[best])] * int(counts[best]) if np.isfinite(counts[best]) else None

    def mixed(self, demand: Floats, least_nodes: int) -> list[int] | None:
        """The fractional optimum, rounded each way, with up to two more nodes for what is then left."""
        if not len(self._offers):
            return None
        wanted, supply = np.append(demand, least_nodes), self._supply
        fractions = self._programme.solve(wanted)[0]
        main = np.argsort(-fractions)[: min(3, np.count_nonzero(fractions > 1e-6))]
        near = (range(max(0, whole - 1), whole + 2) for whole in fractions[main].astype(int).tolist())
        counts = np.array(list(product(*near)), np.intp).reshape(-1, len(main))
        pairs, pair_costs, pair_supply = self._pairs
        fits = ((wanted - counts @ supply[main])[:, None] <= pair_supply).all(axis=2)
        tails = fits.argmax(axis=1)
        costs = np.where(fits.any(axis=1), counts @ self._costs[main] + pair_costs[tails], np.inf)
        if not np.isfinite(costs[best := costs.argmin()]):
            return None
        chosen = [*np.repeat(main, counts[best]), *(index for index in pairs[tails[best]] if index >= 0)]
        return [int(self._offers[index]) for index in chosen]

    @cached_property
    def _supply(self) -> Floats:
        """Each offer's room, and then a 1 for the node itself."""
        return np.hstack([self._rooms, np.ones((len(self._rooms), 1))])

    @cached_property
    def _programme(self) -> Cover:
        return Cover(self._costs, self._supply.T)

    @cached_property
    def _pairs(self) -> tuple[Indices, Floats, Floats]:
        """Every worthwhile set of up to two nodes, cheapest first. -1 stands for no node."""
        costs, supply = np.append(self._costs, 0), np.vstack([self._supply, np.zeros(self._supply.shape[1])])
        pairs = np.column_stack(np.triu_indices(len(costs))) - 1
        pairs = pairs[costs[pairs].sum(axis=1).argsort(kind="stable")]
        pairs = pairs[undominated(np.arange(len(pairs)), supply[pairs].sum(axis=1))]
        return pairs, costs[pairs].sum(axis=1), supply[pairs].sum(axis=1)
