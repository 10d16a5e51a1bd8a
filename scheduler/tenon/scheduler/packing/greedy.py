"""Buys node after node, each time the one whose trial filling is worth most per dollar."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.cover import Indices
from tenon.scheduler.packing.fill import fill
from tenon.scheduler.packing.load import Purchase, Shape
from tenon.scheduler.packing.prices import Prices
from tenon.scheduler.packing.shop import Shop
from tenon.scheduler.packing.stock import Draft, Stock
from tenon.scheduler.sites.masks import union

# A filling chooses among this many shelves, which keeps the time linear when all pods differ.
_WINDOW = 768
_MOST_TRIALS = 24
# A candidate that promises less than this much more than the best so far is not tried.
_NEAR_ENOUGH = 0.002
# Prices are renewed each time this share of the stock's worth has been bought.
_REPRICE_AFTER = 0.06


class _Trial(NamedTuple):
    per_dollar: float
    worth: float
    offer: int
    draft: Draft


class Greedy:
    def __init__(self, shop: Shop, budget: Budget, tick: Callable[[int], None]) -> None:
        self._shop, self._tick = shop, tick
        self.budget = budget
        self.purchases: list[Purchase] = []

    def buy(self, wanted: Mapping[Shape, int]) -> None:
        """Buy nodes for as much of `wanted` as the budget allows."""
        catalog = self._shop.catalog
        while wanted := {
            shape: copies
            for shape, copies in wanted.items()
            if catalog.serving(shape.size, shape.offers) & self.budget.launchable
        }:
            stock = Stock(wanted)
            self._buy_while_offers_last(stock)
            wanted = Counter({lot.shape: lot.left for lot in stock.lots()})

    def _buy_while_offers_last(self, stock: Stock) -> None:
        offers = union(stock.masks) & self.budget.launchable
        candidates = self._shop.candidates(offers, stock.masks)
        prices = Prices(stock, self._shop, candidates)
        # How much of its promise each candidate kept when last tried. Fillings only get worse as the stock
        # thins, so until the prices change in kind this tells which candidates are not worth another trial.
        kept = np.ones(len(candidates))
        bought = 0.0
        while len(shelves := stock.shelves()) and not offers & ~self.budget.launchable:
            if bought > _REPRICE_AFTER * prices.total:
                before, bought = prices.support, 0.0
                prices.update()
                kept += (1 - kept) * (0.5 if prices.support != before else 0.1)
            # The window moves on, or it would clog with the pods that no filling wants.
            start = len(self.purchases) * _WINDOW % max(1, len(shelves) - _WINDOW)
            trial = self._best_trial(stock, shelves[start : start + _WINDOW], prices, kept)
            draft: Draft | None = trial.draft
            while draft:
                stock.take_out(draft)
                waste = float(self._shop.costs[trial.offer]) - trial.worth
                self.purchases.append(Purchase(trial.offer, draft.contents(), waste))
                self.budget = self.budget.after(self._shop.catalog.offers[trial.offer])
                self._tick(sum(draft.lots.values()))
                bought += trial.worth
                again = bought + trial.worth < _REPRICE_AFTER * prices.total
                draft = stock.repeat(draft) if again and self.budget.launchable >> trial.offer & 1 else None

    def _best_trial(self, stock: Stock, window: Indices, prices: Prices, kept: np.ndarray) -> _Trial:
        hopes = prices.promise * kept
        best: _Trial | None = None
        trials = 0
        for candidate in (-hopes).argsort(kind="stable").tolist():
            if best and (hopes[candidate] < best.per_dollar + _NEAR_ENOUGH or trials >= _MOST_TRIALS):
                break
            trial = None
            if len(shelves := window[prices.suits[:, candidate][stock.mask_of[window]]]):
                draft = fill(
                    stock, shelves, prices.rooms[candidate], prices.weights[candidate], prices.urgency
                )
                trial = self._priced(draft, prices)
            worth = trial.worth if trial else 0.0
            kept[candidate] = min(
                1.0, worth / max(prices.promise[candidate] * prices.costs[candidate], 1e-12)
            )
            if trial:
                trials += 1
                best = trial if not best or trial.per_dollar > best.per_dollar else best
        if not best:
            # Only minValues can spoil every filling, and each pod is known to meet it alone.
            draft = Draft(stock.axes)
            draft.draw(next(stock.lots()), 1)
            best = self._priced(draft, prices)
            assert best
        return best

    def _priced(self, draft: Draft, prices: Prices) -> _Trial | None:
        if not draft.lots:
            return None
        offer = self._shop.cheapest(draft, self.budget)
        if offer is None:
            draft = self._trimmed(draft)
            offer = self._shop.cheapest(draft, self.budget) if draft.lots else None
        if offer is None:
            return None
        worth = prices.worth_of(draft)
        return _Trial(worth / float(self._shop.costs[offer]), worth, offer, draft)

    def _trimmed(self, draft: Draft) -> Draft:
        """As much of the draft as leaves its pool's minValues met."""
        trimmed = Draft(len(draft.used))
        for lot, copies in draft.lots.items():
            for _ in range(copies):
                grown = Draft(len(draft.used))
                grown.add(Shape(trimmed.used, trimmed.offers), 1)
                grown.add(lot.shape, 1)
                if self._shop.cheapest(grown, self.budget) is None:
                    break
                trimmed.draw(lot, 1)
        return trimmed
