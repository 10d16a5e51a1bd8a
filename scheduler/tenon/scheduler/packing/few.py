"""Packs a handful of items without a linear programme, for plans that have hundreds of such handfuls."""

from collections import Counter
from collections.abc import Sequence

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.load import Item, Load, Purchase
from tenon.scheduler.targets.masks import lowest
from tenon.scheduler.targets.offer_table import OfferTable

MOST_ITEMS = 16


def pack_few(queue: Sequence[Item], offer_table: OfferTable, budget: Budget) -> list[Purchase] | None:
    """The cheapest way to cut the items, in order of size, into nodes. None if limits get in the way."""
    items = sorted(queue, key=lambda item: item.size, reverse=True)
    # For each start of the items: its lowest cost, and the nodes of that.
    best: dict[int, tuple[float, list[Purchase]]] = {0: (0, [])}
    for start in range(len(items)):
        load = Load(len(offer_table.resources))
        for end in range(start + 1, len(items) + 1) if start in best else ():
            if not load.admits(items[end - 1], 1):
                break
            load.add(items[end - 1], 1)
            if not (offers := offer_table.serving(load.used, load.offers) & budget.launchable):
                break
            cost = best[start][0] + offer_table.offers[lowest(offers)].price
            if end not in best or cost < best[end][0]:
                best[end] = (
                    cost,
                    [*best[start][1], Purchase(lowest(offers), tuple(Counter(items[start:end]).items()))],
                )
    if len(items) not in best:
        return None
    for purchase in (purchases := best[len(items)][1]):
        if not budget.launchable >> purchase.offer & 1:
            return None
        budget = budget.after(offer_table.offers[purchase.offer])
    return purchases
