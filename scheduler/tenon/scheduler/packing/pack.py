"""The packer's entry point."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from tenon.model import labels
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.first_fit import first_fit
from tenon.scheduler.packing.greedy import Greedy
from tenon.scheduler.packing.load import Item, Purchase
from tenon.scheduler.packing.moves import Moves
from tenon.scheduler.packing.repack import Repack
from tenon.scheduler.targets.masks import Mask, union
from tenon.scheduler.targets.offer_table import OfferTable

# The programme grows with the square of the masks that it prices together.
_MOST_MASKS = 16
# With so few pods luck counts for more than prices do, and first-fit is quick, so it gets a try as well.
_FEW = 150
# No time is spent on a saving of less than this share of the whole cost.
_NEGLIGIBLE = 0.002
# The search for how many pods the limits allow stops this near; a later round places the remainder.
_NEAR_ENOUGH = 0.02

Tick = Callable[[int], None]
Packer = Callable[[Sequence[Item], OfferTable, Budget, Tick], list[Purchase]]


def pack(queue: Sequence[Item], offer_table: OfferTable, budget: Budget, tick: Tick) -> list[Purchase]:
    """Buy nodes for the queue. Where limits leave some of it out, that is its end."""
    choosers = [OfferChooser(offer_table, budget)]
    wanted = Counter(queue)
    packing = _packing(wanted, choosers[0], tick)
    if not (left_out := wanted - _contents(packing.purchases)):
        return _with_or_without_burstable(packing, tick)

    # The queue is in order of priority and any start of it keeps its spreads even, so find the longest start
    # that fits. Pods that have a pool with room to go to are sent there, and stay in.
    choosers.append(OfferChooser(offer_table, budget, by_limits=True))
    full = offer_table.whole_pools(union(item.offers for item in left_out)) & budget.limited
    moved = {
        item: item._replace(offers=item.offers & ~full)
        for item in wanted
        if offer_table.serving(item.size, item.offers & ~full) & budget.launchable
    }
    contested = [item for item in queue if item not in moved]
    fits, too_many, length = 0, len(contested) + 1, len(contested)
    packing = _Packing([], choosers[0], budget)
    while too_many - fits > max(1, fits * _NEAR_ENOUGH):
        if found := _all_of(Counter(contested[:length]), choosers, tick):
            fits, packing = length, found
        else:
            too_many = length
        length = (fits + too_many) // 2
    purchases = _polished(packing, tick)
    for purchase in purchases:
        budget = budget.after(offer_table.offers[purchase.offer])
    return purchases + _elsewhere([item for item in queue if item in moved], moved, offer_table, budget, tick)


def _elsewhere(
    queue: list[Item], moved: dict[Item, Item], offer_table: OfferTable, budget: Budget, tick: Tick
) -> list[Purchase]:
    """Pack the queue as the narrower items in `moved`, and answer in its own."""
    originals = defaultdict(list)
    for item in reversed(queue):
        originals[moved[item]].append(item)
    purchases = pack([moved[item] for item in queue], offer_table, budget, tick) if queue else []
    return [
        purchase._replace(
            contents=tuple((originals[item].pop(), 1) for item, n in purchase.contents for _ in range(n))
        )
        for purchase in purchases
    ]


class _Packing(NamedTuple):
    """Purchases before the search for savings, which changes their cost but not what they hold."""

    purchases: list[Purchase]
    chooser: OfferChooser
    budget: Budget


def _all_of(wanted: Counter[Item], choosers: list[OfferChooser], tick: Tick) -> _Packing | None:
    packings = (_packing(wanted, chooser, tick) for chooser in choosers)
    return next(
        (packing for packing in packings if _contents(packing.purchases).total() == wanted.total()), None
    )


def _packing(wanted: Counter[Item], chooser: OfferChooser, tick: Tick) -> _Packing:
    greedy = Greedy(chooser, chooser.budget, tick)
    for batch in _batches(wanted):
        greedy.buy(batch)
    short = _contents(greedy.purchases).total() < wanted.total()
    if short and wanted.total() <= _FEW and (plain := first_fit(wanted, chooser)):
        offers = [chooser.offer_table.offers[purchase.offer] for purchase in plain]
        return _Packing(plain, chooser, reduce(Budget.after, offers, chooser.budget))
    return _Packing(greedy.purchases, chooser, greedy.budget)


def _polished(packing: _Packing, tick: Tick) -> list[Purchase]:
    purchases, chooser, budget = packing
    negligible = _NEGLIGIBLE * chooser.cost(purchases)
    repack = Repack(chooser, budget, tick)
    purchases = repack.improved(purchases, negligible)
    purchases = Moves(chooser, repack.budget, tick).improved(purchases, negligible)
    if (contents := _contents(purchases)).total() <= _FEW and (plain := first_fit(contents, chooser)):
        return min(purchases, plain, key=chooser.cost)
    return purchases


def _with_or_without_burstable(packing: _Packing, tick: Tick) -> list[Purchase]:
    """Tiny types are cheapest on paper, and can draw the packer into leaving a lopsided rest."""
    purchases, chooser = _polished(packing, tick), packing.chooser
    burstable = chooser.offer_table.targets.by_value(labels.CATEGORY).get("t", 0)
    if not any(burstable >> purchase.offer & 1 for purchase in purchases):
        return purchases
    wanted, plain = _contents(purchases), OfferChooser(chooser.offer_table, chooser.budget.without(burstable))
    other = _all_of(wanted, [plain], tick)
    return min(purchases, _polished(other, tick), key=chooser.cost) if other else purchases


def _batches(wanted: Mapping[Item, int]) -> Iterator[dict[Item, int]]:
    """Split the work where pods could never share a node, and where there are too many masks."""
    by_mask: dict[Mask, dict[Item, int]] = defaultdict(dict)
    for item, copies in wanted.items():
        by_mask[item.offers][item] = copies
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
                item: n for mask in masks[start : start + _MOST_MASKS] for item, n in by_mask[mask].items()
            }


def _contents(purchases: list[Purchase]) -> Counter[Item]:
    found: Counter[Item] = Counter()
    for purchase in purchases:
        for item, copies in purchase.contents:
            found[item] += copies
    return found
