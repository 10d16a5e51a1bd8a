"""Cheap sets of whole nodes that have room for a demand."""

from functools import cached_property, reduce
from itertools import product
from operator import and_

import numpy as np

from tenon.model.quantity import CPU
from tenon.scheduler.packing.chooser import undominated
from tenon.scheduler.packing.cover import Cover, Floats, Indices
from tenon.scheduler.targets.masks import Mask, members
from tenon.scheduler.targets.offer_table import OfferTable

# A node counts for this much more with each doubling beyond this size, since its failure takes more down.
_SMALL_ENOUGH, _PER_DOUBLING = 32_000, 0.015
# So many sizes are told apart for each doubling of CPU or memory.
_FINER = 1.7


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
        left = wanted - counts @ supply[main]
        fits = reduce(and_, (own[:, None] <= row for own, row in zip(left.T, pair_supply, strict=True)))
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
        """Sets of up to two nodes, cheapest first, with their supply by row. -1 stands for no node."""
        costs, supply = np.append(self._costs, 0), np.vstack([self._supply, np.zeros(self._supply.shape[1])])
        # Of offers that are much alike, the cheapest will do.
        kinds = np.round(
            np.log2(np.maximum(self._rooms, 0.1)) * [_FINER, _FINER, *[0.5] * (self._rooms.shape[1] - 2)]
        )
        usable = np.append(np.unique(kinds, axis=0, return_index=True)[1], -1)
        pairs = usable[np.column_stack(np.triu_indices(len(usable)))]
        pairs = pairs[costs[pairs].sum(axis=1).argsort(kind="stable")]
        return pairs, costs[pairs].sum(axis=1), np.ascontiguousarray(supply[pairs].sum(axis=1).T)
