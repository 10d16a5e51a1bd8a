"""The packer's entry point."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from math import fsum
from typing import NamedTuple

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.first_fit import first_fit
from tenon.scheduler.packing.greedy import Greedy
from tenon.scheduler.packing.load import Purchase, Shape
from tenon.scheduler.packing.moves import Moves
from tenon.scheduler.packing.rebuy import Rebuy
from tenon.scheduler.packing.shop import Shop
from tenon.scheduler.sites.catalog import Catalog
from tenon.scheduler.sites.masks import Mask, union

# The programme grows with the square of the masks that it prices together.
_MOST_MASKS = 16
# With so few pods luck counts for more than prices do, and first-fit is quick, so it gets a try as well.
_FEW = 150
# No time is spent on a saving of less than this share of the whole cost.
_NEGLIGIBLE = 0.002
# The search for how many pods the limits allow stops this near; a later round places the remainder.
_NEAR_ENOUGH = 0.02

Tick = Callable[[int], None]
Packer = Callable[[Sequence[Shape], Catalog, Budget, Tick], list[Purchase]]


def pack(queue: Sequence[Shape], catalog: Catalog, budget: Budget, tick: Tick) -> list[Purchase]:
    """Buy nodes for the queue. Where limits leave some of it out, that is its end."""
    shops = [Shop(catalog, budget)]
    wanted = Counter(queue)
    basket = _basket(wanted, shops[0], tick)
    if not (left_out := wanted - _contents(basket.purchases)):
        return _polished(basket, tick)

    # The queue is in order of priority and any start of it keeps its spreads even, so find the longest start
    # that fits. Pods that have a pool with room to go to are sent there, and stay in.
    shops.append(Shop(catalog, budget, thrifty=True))
    full = catalog.whole_pools(union(shape.offers for shape in left_out)) & budget.limited
    moved = {
        shape: shape._replace(offers=shape.offers & ~full)
        for shape in wanted
        if catalog.serving(shape.size, shape.offers & ~full) & budget.launchable
    }
    contested = [shape for shape in queue if shape not in moved]
    fits, too_many, length = 0, len(contested) + 1, len(contested)
    basket = _Basket([], shops[0], budget)
    while too_many - fits > max(1, fits * _NEAR_ENOUGH):
        if found := _all_of(Counter(contested[:length]), shops, tick):
            fits, basket = length, found
        else:
            too_many = length
        length = (fits + too_many) // 2
    purchases = _polished(basket, tick)
    for purchase in purchases:
        budget = budget.after(catalog.offers[purchase.offer])
    return purchases + _elsewhere([shape for shape in queue if shape in moved], moved, catalog, budget, tick)


def _elsewhere(
    queue: list[Shape], moved: dict[Shape, Shape], catalog: Catalog, budget: Budget, tick: Tick
) -> list[Purchase]:
    """Pack the queue as the narrower shapes in `moved`, and answer in its own."""
    originals = defaultdict(list)
    for shape in reversed(queue):
        originals[moved[shape]].append(shape)
    purchases = pack([moved[shape] for shape in queue], catalog, budget, tick) if queue else []
    return [
        purchase._replace(
            contents=tuple((originals[shape].pop(), 1) for shape, n in purchase.contents for _ in range(n))
        )
        for purchase in purchases
    ]


class _Basket(NamedTuple):
    """Purchases before the search for savings, which changes their cost but not what they hold."""

    purchases: list[Purchase]
    shop: Shop
    budget: Budget


def _all_of(wanted: Counter[Shape], shops: list[Shop], tick: Tick) -> _Basket | None:
    baskets = (_basket(wanted, shop, tick) for shop in shops)
    return next((basket for basket in baskets if _contents(basket.purchases).total() == wanted.total()), None)


def _basket(wanted: Counter[Shape], shop: Shop, tick: Tick) -> _Basket:
    greedy = Greedy(shop, shop.budget, tick)
    for batch in _batches(wanted):
        greedy.buy(batch)
    short = _contents(greedy.purchases).total() < wanted.total()
    if short and wanted.total() <= _FEW and (plain := first_fit(wanted, shop)):
        offers = [shop.catalog.offers[purchase.offer] for purchase in plain]
        return _Basket(plain, shop, reduce(Budget.after, offers, shop.budget))
    return _Basket(greedy.purchases, shop, greedy.budget)


def _polished(basket: _Basket, tick: Tick) -> list[Purchase]:
    purchases, shop, budget = basket

    def cost(bought: list[Purchase]) -> float:
        return fsum(shop.costs[purchase.offer] for purchase in bought)

    negligible = _NEGLIGIBLE * cost(purchases)
    rebuy = Rebuy(shop, budget, tick)
    purchases = rebuy.improved(purchases, negligible)
    purchases = Moves(shop, rebuy.budget, tick).improved(purchases, negligible)
    if (contents := _contents(purchases)).total() <= _FEW and (plain := first_fit(contents, shop)):
        return min(purchases, plain, key=cost)
    return purchases


def _batches(wanted: Mapping[Shape, int]) -> Iterator[dict[Shape, int]]:
    """Split the work where pods could never share a node, and where there are too many masks."""
    by_mask: dict[Mask, dict[Shape, int]] = defaultdict(dict)
    for shape, copies in wanted.items():
        by_mask[shape.offers][shape] = copies
    linked: dict[Mask, list[Mask]] = {}
    for mask in by_mask:
        touching = [reach for reach in linked if reach & mask]
        masks = [mask, *(other for reach in touching for other in linked.pop(reach))]
        linked[union([mask, *touching])] = masks
    for masks in linked.values():
        # Masks with the same cheapest offers come out next to each other.
        masks.sort(key=lambda mask: format(mask, "b")[::-1])
        for start in range(0, len(masks), _MOST_MASKS):
            yield {
                shape: n for mask in masks[start : start + _MOST_MASKS] for shape, n in by_mask[mask].items()
            }


def _contents(purchases: list[Purchase]) -> Counter[Shape]:
    found: Counter[Shape] = Counter()
    for purchase in purchases:
        for shape, copies in purchase.contents:
            found[shape] += copies
    return found
