"""What each pod is worth: the dual prices of the cheapest fractional cover of the unpacked items."""

import numpy as np

from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.cover import Cover, Floats, Indices
from tenon.scheduler.packing.fill import urgency_of
from tenon.scheduler.packing.unpacked import Draft, Unpacked
from tenon.scheduler.targets.masks import union

# A resource in surplus still has this share of its lowest price, so that no pod is worth nothing.
_SURPLUS = 1e-4
# The weight in `fill` of a resource in surplus.
_LEAST_WEIGHT = 0.02
# A node worth less than this share of the unpacked items hardly moves the prices.
_SMALL_SHARE = 0.03
# How many times the average node's cost a node may have while conflict sets decide the count of nodes.
_CONFLICT_COST = 1.5


class DualPrices:
    """The prices of resources and items, from a linear programme.

    It has a block of rows for each mask: one for each resource, and one for the count of nodes.
    A block asks the offers in its mask to hold all the pods that can go nowhere else.
    """

    def __init__(self, unpacked: Unpacked, chooser: OfferChooser, candidates: Indices) -> None:
        self._unpacked = unpacked
        blocks = list(dict.fromkeys([*unpacked.masks, union(unpacked.masks)]))
        positions = candidates.tolist()
        self._confines = np.array(
            [[not own & ~block for own in unpacked.masks] for block in blocks], np.float64
        )
        # Whether each candidate is in each block. The first blocks are the unpacked items' own masks.
        self.suits = np.array([[block >> offer & 1 for offer in positions] for block in blocks], np.bool_)
        self.rooms, self.costs = chooser.offer_table.room_table[candidates], chooser.costs[candidates]
        supply = np.vstack([self.rooms.T, np.ones(len(positions))])
        self._supply = (self.suits[:, None, :] * supply).reshape(-1, len(positions))
        self._cover = Cover(self.costs, self._supply)
        self._floor = _SURPLUS * (self.costs[:, None] / np.maximum(self.rooms, 1e-9)).min(axis=0)
        self._conflict_blocks = self._confines[
            :, [unpacked.masks.index(mask) for _, _, mask in unpacked.conflicts]
        ]
        self.update()

    def worth_of(self, draft: Draft) -> float:
        """How much cheaper the other items are to cover without the draft."""
        buckets, copies = [entry.bucket for entry in draft.entries], list(draft.entries.values())
        worth = float(self._worth[buckets] @ copies)
        if worth < _SMALL_SHARE * self.total:
            return worth
        # The prices hold only nearby. A large node can leave the other items lopsided.
        left = self._unpacked.left - np.bincount(buckets, copies, len(self._worth))
        demand = self._demand(left).ravel()
        return max(worth - float((self._cover.solve(demand)[1] - self._duals) @ demand), worth * _SURPLUS)

    def _demand(self, left: Floats) -> Floats:
        unpacked, masks = self._unpacked, len(self._unpacked.masks)
        by_mask = np.array([np.bincount(unpacked.mask_of, sizes * left, masks) for sizes in unpacked.sizes]).T
        need = np.bincount(unpacked.conflict_of, left, len(unpacked.conflict_caps)) / unpacked.conflict_caps
        nodes = (self._conflict_blocks * need[:-1]).max(axis=1, initial=0.0)
        return np.column_stack([self._confines @ by_mask, nodes])

    def update(self) -> None:
        unpacked = self._unpacked
        demand, need = self._demand(unpacked.left), unpacked.nodes_needed()[:-1]
        amounts, self._duals = self._cover.solve(demand.ravel())
        duals = self._duals.reshape(demand.shape)

        unit = self._confines.T @ duals[:, :-1] + self._floor
        self._worth: Floats = (unit[unpacked.mask_of].T * unpacked.sizes).sum(axis=0)
        if len(need):
            # A node's own price is earned by the conflict sets that come near to setting the count.
            claim = (self._conflict_blocks * need / np.maximum(demand[:, -1:], 1e-9)) ** 8
            earned = duals[:, -1] @ (claim / np.maximum(claim.sum(axis=1), 1e-9)[:, None])
            self._worth += (np.append(earned, 0.0) / unpacked.conflict_caps)[unpacked.conflict_of]
        self.total = float(self._worth @ unpacked.left)
        self.urgency = urgency_of(unpacked, float(amounts.sum()))
        self.support = tuple(np.flatnonzero(amounts > 1e-9).tolist())
        # The most worth per dollar that each candidate could hold.
        self.best_per_dollar: Floats = (
            self._duals @ np.minimum(self._supply, demand.reshape(-1, 1)) / self.costs
        )
        if duals[:, -1].any() and need.max(initial=0) >= 2:
            # Large nodes fill best, but would take the pods that are needed to fill the many small ones.
            self.best_per_dollar[
                self.costs > _CONFLICT_COST * self.total / max(1.0, float(amounts.sum()))
            ] = 0
        # A resource that is nearly short has no price yet, but wasting it would soon give it one.
        tightness = np.minimum(demand / np.maximum(self._supply @ amounts, 1e-9).reshape(demand.shape), 1.0)
        tightest = (self.suits[:, :, None] * tightness[:, None, :-1]).max(axis=0)
        self.weights: Floats = np.maximum(tightest**4, _LEAST_WEIGHT)
