"""The packer's items, and their sum on one node."""

from operator import add
from typing import NamedTuple

from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.targets.masks import EVERYWHERE, Mask
from tenon.scheduler.targets.offer_table import Vector

PerTally = tuple[tuple[Tally, int], ...]


class Item(NamedTuple):
    """An item in bin packing's sense: a pod, or pods that must share a node."""

    size: Vector
    offers: Mask
    # Every rule between pods on one node comes down to these: it adds to some tallies, and caps some.
    feeds: PerTally = ()
    caps: PerTally = ()


class Purchase(NamedTuple):
    """A node to launch: the position of its offer, and the items on it."""

    offer: int
    contents: tuple[tuple[Item, int], ...]
    # How much more it costs than its contents are worth. It only says where to look for savings.
    waste: float = 0.0


class Load:
    """The sum of the items on one node."""

    __slots__ = ("caps", "counts", "offers", "used")

    def __init__(self, axes: int) -> None:
        self.used: Vector = (0,) * axes
        self.offers: Mask = EVERYWHERE
        self.counts: dict[Tally, int] = {}
        self.caps: dict[Tally, int] = {}

    @classmethod
    def of(cls, contents: tuple[tuple[Item, int], ...]) -> "Load":
        load = cls(len(contents[0][0].size))
        for item, copies in contents:
            load.add(item, copies)
        return load

    def admits(self, item: Item, copies: int) -> int:
        """How many of `copies` the caps let in. Room is the caller's to check."""
        counts = self.counts
        for tally, cap in item.caps:
            spare = cap - counts.get(tally, 0)
            if spare < 0:
                return 0
            for fed, pods in item.feeds:
                if fed is tally:
                    copies = min(copies, spare // pods)
        for tally, pods in item.feeds:
            if tally in self.caps:
                copies = min(copies, (self.caps[tally] - counts.get(tally, 0)) // pods)
        return copies

    def add(self, item: Item, copies: int) -> None:
        size = item.size if copies == 1 else [amount * copies for amount in item.size]
        self.used = tuple(map(add, self.used, size))
        self.offers &= item.offers
        for tally, pods in item.feeds:
            self.counts[tally] = self.counts.get(tally, 0) + pods * copies
        for tally, cap in item.caps:
            self.caps[tally] = min(cap, self.caps.get(tally, cap))

    def as_item(self) -> Item:
        return Item(self.used, self.offers, tuple(self.counts.items()), tuple(self.caps.items()))
