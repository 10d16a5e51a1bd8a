"""What is packed, and what one node has been given so far."""

from operator import add
from typing import NamedTuple

from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.sites.catalog import Vector
from tenon.scheduler.sites.masks import EVERYWHERE, Mask

PerTally = tuple[tuple[Tally, int], ...]


class Shape(NamedTuple):
    """All that the packer needs to know of a pod, or of pods that must share a node."""

    size: Vector
    offers: Mask
    # Every rule between pods on one node comes down to these: it adds to some tallies, and caps some.
    feeds: PerTally = ()
    caps: PerTally = ()


class Purchase(NamedTuple):
    offer: int
    contents: tuple[tuple[Shape, int], ...]
    # How much more it costs than its contents are worth. It only says where to look for savings.
    waste: float = 0.0


class Load:
    __slots__ = ("caps", "counts", "offers", "used")

    def __init__(self, axes: int) -> None:
        self.used: Vector = (0,) * axes
        self.offers: Mask = EVERYWHERE
        self.counts: dict[Tally, int] = {}
        self.caps: dict[Tally, int] = {}

    @classmethod
    def of(cls, contents: tuple[tuple[Shape, int], ...]) -> "Load":
        load = cls(len(contents[0][0].size))
        for shape, copies in contents:
            load.add(shape, copies)
        return load

    def admits(self, shape: Shape, copies: int) -> int:
        """How many of `copies` the caps let in. Room is the caller's to check."""
        counts = self.counts
        for tally, cap in shape.caps:
            spare = cap - counts.get(tally, 0)
            if spare < 0:
                return 0
            for fed, pods in shape.feeds:
                if fed is tally:
                    copies = min(copies, spare // pods)
        for tally, pods in shape.feeds:
            if tally in self.caps:
                copies = min(copies, (self.caps[tally] - counts.get(tally, 0)) // pods)
        return copies

    def add(self, shape: Shape, copies: int) -> None:
        size = shape.size if copies == 1 else [amount * copies for amount in shape.size]
        self.used = tuple(map(add, self.used, size))
        self.offers &= shape.offers
        for tally, pods in shape.feeds:
            self.counts[tally] = self.counts.get(tally, 0) + pods * copies
        for tally, cap in shape.caps:
            self.caps[tally] = min(cap, self.caps.get(tally, cap))

    def as_shape(self) -> Shape:
        return Shape(self.used, self.offers, tuple(self.counts.items()), tuple(self.caps.items()))
