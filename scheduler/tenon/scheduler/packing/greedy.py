"""Buys node after node, each time the one whose trial filling is worth most per dollar."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.cover import Indices
from tenon.scheduler.packing.fill import fill
from tenon.scheduler.packing.load import Item, Purchase
from tenon.scheduler.packing.prices import DualPrices
from tenon.scheduler.packing.unpacked import Draft, Unpacked
from tenon.scheduler.targets.masks import union

# A filling chooses among this many buckets, which keeps the time linear when all pods differ.
_WINDOW = 768
_MOST_TRIALS = 24
# A candidate that could beat the best so far by less than this is not tried.
_NEAR_ENOUGH = 0.002
# Prices are renewed each time this share of the unpacked items' worth has been bought.
_REPRICE_AFTER = 0.06


class _Trial(NamedTuple):
    per_dollar: float
    worth: float
    offer: int
    draft: Draft


class Greedy:
    def __init__(self, chooser: OfferChooser, budget: Budget, tick: Callable[[int], None]) -> None:
        self._chooser, self._tick = chooser, tick
        self.budget = budget
        self.purchases: list[Purchase] = []

    def buy(self, wanted: Mapping[Item, int]) -> None:
        """Buy nodes for as much of `wanted` as the budget allows."""
        offer_table = self._chooser.offer_table
        while wanted := {
            item: copies
            for item, copies in wanted.items()
            if offer_table.serving(item.size, item.offers) & self.budget.launchable
        }:
            unpacked = Unpacked(wanted)
            self._buy_while_offers_last(unpacked)
            wanted = Counter({entry.item: entry.left for entry in unpacked.entries()})

    def _buy_while_offers_last(self, unpacked: Unpacked) -> None:
        offers = union(unpacked.masks) & self.budget.launchable
        candidates = self._chooser.candidates(offers, unpacked.masks)
        prices = DualPrices(unpacked, self._chooser, candidates)
        # The share of its best worth per dollar that each candidate reached when last tried. Fillings only
        # get worse as items run out, so until the prices change much this tells which to pass over.
        kept = np.ones(len(candidates))
        bought = 0.0
        while len(buckets := unpacked.buckets()) and not offers & ~self.budget.launchable:
            if bought > _REPRICE_AFTER * prices.total:
                before, bought = prices.support, 0.0
                prices.update()
                kept += (1 - kept) * (0.5 if prices.support != before else 0.1)
            # The window moves on, or it would clog with the pods that no filling wants.
            start = len(self.purchases) * _WINDOW % max(1, len(buckets) - _WINDOW)
            trial = self._best_trial(unpacked, buckets[start : start + _WINDOW], prices, kept)
            draft: Draft | None = trial.draft
            while draft:
                unpacked.take_out(draft)
                waste = float(self._chooser.costs[trial.offer]) - trial.worth
                self.purchases.append(Purchase(trial.offer, draft.contents(), waste))
                self.budget = self.budget.after(self._chooser.offer_table.offers[trial.offer])
                self._tick(sum(draft.entries.values()))
                bought += trial.worth
                again = bought + trial.worth < _REPRICE_AFTER * prices.total
                draft = (
                    unpacked.repeat(draft) if again and self.budget.launchable >> trial.offer & 1 else None
                )

    def _best_trial(
        self, unpacked: Unpacked, window: Indices, prices: DualPrices, kept: np.ndarray
    ) -> _Trial:
        expected = prices.best_per_dollar * kept
        best: _Trial | None = None
        trials = 0
        for candidate in (-expected).argsort(kind="stable").tolist():
            if best and (expected[candidate] < best.per_dollar + _NEAR_ENOUGH or trials >= _MOST_TRIALS):
                break
            trial = None
            if len(buckets := window[prices.suits[:, candidate][unpacked.mask_of[window]]]):
                draft = fill(
                    unpacked, buckets, prices.rooms[candidate], prices.weights[candidate], prices.urgency
                )
                trial = self._priced(draft, prices)
            worth = trial.worth if trial else 0.0
            kept[candidate] = min(
                1.0, worth / max(prices.best_per_dollar[candidate] * prices.costs[candidate], 1e-12)
            )
            if trial:
                trials += 1
                best = trial if not best or trial.per_dollar > best.per_dollar else best
        if not best:
            # Only minValues can spoil every filling, and each pod is known to meet it alone.
            draft = Draft(unpacked.axes)
            draft.draw(next(unpacked.entries()), 1)
            best = self._priced(draft, prices)
            assert best
        return best

    def _priced(self, draft: Draft, prices: DualPrices) -> _Trial | None:
        if not draft.entries:
            return None
        offer = self._chooser.cheapest(draft, self.budget)
        if offer is None:
            draft = self._trimmed(draft)
            offer = self._chooser.cheapest(draft, self.budget) if draft.entries else None
        if offer is None:
            return None
        worth = prices.worth_of(draft)
        return _Trial(worth / float(self._chooser.costs[offer]), worth, offer, draft)

    def _trimmed(self, draft: Draft) -> Draft:
        """As much of the draft as leaves its pool's minValues met."""
        trimmed = Draft(len(draft.used))
        for entry, copies in draft.entries.items():
            for _ in range(copies):
                grown = Draft(len(draft.used))
                grown.add(Item(trimmed.used, trimmed.offers), 1)
                grown.add(entry.item, 1)
                if self._chooser.cheapest(grown, self.budget) is None:
                    break
                trimmed.draw(entry, 1)
        return trimmed
