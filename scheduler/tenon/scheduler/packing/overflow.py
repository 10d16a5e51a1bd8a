"""Fills pools to their limits one after another, by weight, without planning all the pods again for each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from tenon.model.quantity import CPU, MEMORY
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.greedy import Greedy
from tenon.scheduler.packing.load import Item, Purchase
from tenon.scheduler.packing.unpacked import scattered
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.targets.offer_table import OfferTable

T = TypeVar("T")

# With no more than so many tiers that have limits, `pack` searches each for the best use of them.
FEW_TIERS = 3
# A tier chooses among pods that ask for this many times what it has left.
_CHOICE = 1.25


class Overflow(Generic[T]):
    def __init__(self, waiting: Mapping[T, Item], offer_table: OfferTable, budget: Budget) -> None:
        """Each item has its offers of every weight."""
        self._offer_table, self.budget = offer_table, budget
        entries = list(waiting.items())
        self.waiting = dict(entries[index] for index in scattered(len(entries)))
        self._batch = 2 * len(waiting) // max(1, len(budget.headroom)) + 1
        self.bought: list[tuple[Purchase, list[T]]] = []

    def run(self, tick: Callable[[int], None]) -> None:
        """Stops at the tier that may hold all the rest, which is worth a better packing."""
        lighter = self._offer_table.everything
        for tier in self._offer_table.tiers[:-1]:
            lighter &= ~tier
            if tier & ~self.budget.limited:
                continue
            if tier & self.budget.launchable:
                has_choice = {
                    item.offers: bool(item.offers & lighter) for item in _by_mask(self.waiting.values())
                }
                if not all(has_choice.values()):
                    self._buy(
                        [o for o, item in self.waiting.items() if not has_choice[item.offers]], tier, tick
                    )
            while tier & self.budget.launchable and (batch := self._next_batch(tier)):
                if len(batch) == len(self.waiting) and not self.bought:
                    return
                if not self._buy(batch, tier, tick):
                    break

    def _next_batch(self, tier: Mask) -> list[T]:
        """Items that the tier could serve, and that no heavier one could."""
        offer_table, launchable = self._offer_table, self.budget.launchable
        left = [
            headroom.left
            for pool, headroom in self.budget.headroom.items()
            if offer_table.pools.get(pool, 0) & tier
        ]
        axis, name = next(
            ((a, n) for a, n in enumerate((CPU, MEMORY)) if left and all(n in each for each in left)), (0, "")
        )
        wanted = _CHOICE * sum(each[name] for each in left) if name else 0
        batch, verdicts = [], dict[tuple[object, int], bool]()
        for owner, item in self.waiting.items():
            if (key := (item.size, id(item.offers))) not in verdicts:
                usable = offer_table.holding(item.size, item.offers & offer_table.available)
                verdicts[key] = bool(offer_table.min_values.allowed(usable & tier) & launchable) and (
                    offer_table.heaviest_tier(usable & launchable) is tier
                )
            if verdicts[key]:
                batch.append(owner)
                wanted -= item.size[axis]
                if wanted < 0 and (name or len(batch) >= self._batch):
                    break
        return batch

    def _buy(self, batch: list[T], tier: Mask, tick: Callable[[int], None]) -> bool:
        owners, narrowed = defaultdict(list), {}
        for owner in batch:
            item = self.waiting[owner]
            if id(item) not in narrowed:
                narrowed[id(item)] = item._replace(offers=item.offers & tier)
            owners[narrowed[id(item)]].append(owner)
        greedy = Greedy(OfferChooser(self._offer_table, self.budget), self.budget, tick)
        greedy.buy(Counter({item: len(own) for item, own in owners.items()}))
        self.budget = greedy.budget
        for purchase in greedy.purchases:
            packed = [owners[item].pop() for item, copies in purchase.contents for _ in range(copies)]
            self.bought.append((purchase, packed))
            for owner in packed:
                del self.waiting[owner]
        return bool(greedy.purchases)


def _by_mask(items: Iterable[Item]) -> Iterable[Item]:
    return {id(item.offers): item for item in items}.values()
