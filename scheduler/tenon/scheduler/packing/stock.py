"""The pods that are still to be packed, shelved by size so that NumPy can choose among them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.packing.load import Load, Shape
from tenon.scheduler.sites.catalog import Vector
from tenon.scheduler.sites.masks import Mask

# After this many of a shelf's lots clash with a node, the others are taken to clash too.
_MOST_CLASHES = 8
_GOLDEN_RATIO = 0.6180339887498949

# Pods that cap a tally which they feed themselves, and so need several nodes however small they are.
Crowd = tuple[Tally, int, Mask]


@dataclass(slots=True, eq=False)
class Lot:
    shape: Shape
    left: int
    shelf: int


class Draft(Load):
    """A load that remembers where its contents came from. They stay in stock until it is taken out."""

    __slots__ = ("lots",)

    def __init__(self, axes: int) -> None:
        super().__init__(axes)
        self.lots: dict[Lot, int] = {}

    def draw(self, lot: Lot, copies: int) -> None:
        self.add(lot.shape, copies)
        self.lots[lot] = self.lots.get(lot, 0) + copies

    def contents(self) -> tuple[tuple[Shape, int], ...]:
        return tuple([(lot.shape, copies) for lot, copies in self.lots.items()])


class Stock:
    """A shelf holds the lots of one size, mask and crowd. They differ only in their other feeds and caps."""

    def __init__(self, wanted: Mapping[Shape, int]) -> None:
        need: Counter[Crowd] = Counter()
        for shape, copies in wanted.items():
            for crowd in crowds(shape):
                need[crowd] += copies
        shelved: dict[tuple[Vector, Mask, Crowd | None], list[Shape]] = {}
        for shape in wanted:
            worst = max(crowds(shape), key=lambda c: need[c] / c[1], default=None) if shape.caps else None
            shelved.setdefault((shape.size, shape.offers, worst), []).append(shape)
        # In this order every run of shelves is a fair sample of the sizes.
        by_size = sorted(shelved, key=lambda key: key[0])
        keys = [by_size[i] for i in (np.arange(len(by_size)) * _GOLDEN_RATIO % 1).argsort().tolist()]

        self.masks = list(dict.fromkeys(key[1] for key in keys))
        self.crowds = list(dict.fromkeys(key[2] for key in keys if key[2]))
        mask_index = {mask: index for index, mask in enumerate(self.masks)}
        crowd_index: dict[Crowd | None, int] = {crowd: index for index, crowd in enumerate(self.crowds)}
        self.sizes: Floats = np.array([key[0] for key in keys], np.float64).T.copy()
        self.axes = len(self.sizes)
        self.mask_of: Indices = np.array([mask_index[key[1]] for key in keys], np.intp)
        # Shelves in no crowd get the index after the last.
        self.crowd_of: Indices = np.array(
            [crowd_index.get(key[2], len(self.crowds)) for key in keys], np.intp
        )
        self.crowd_caps: Floats = np.array([*(cap for _, cap, _ in self.crowds), np.inf])
        self._shelves = [
            [Lot(shape, wanted[shape], shelf) for shape in sorted(shelved[key], key=_hardest_first)]
            for shelf, key in enumerate(keys)
        ]
        self.left: Floats = np.array([sum([lot.left for lot in lots]) for lots in self._shelves], np.float64)
        self._stocked = self.left > 0

    def shelves(self) -> Indices:
        return np.flatnonzero(self._stocked)

    def nodes_needed(self) -> Floats:
        """For each crowd, and then 0 for the shelves in none."""
        return np.bincount(self.crowd_of, self.left, len(self.crowd_caps)) / self.crowd_caps

    def draw(self, draft: Draft, shelf: int, wanted: int) -> int:
        """Add up to `wanted` from a shelf to the draft, and return how many."""
        got = clashes = 0
        for lot in self._shelves[shelf]:
            copies = min(wanted - got, lot.left - draft.lots.get(lot, 0))
            if copies and (lot.shape.caps or draft.caps):
                copies = draft.admits(lot.shape, copies)
                clashes += not copies
            if copies:
                draft.draw(lot, copies)
                got += copies
            if got == wanted or clashes == _MOST_CLASHES:
                break
        return got

    def repeat(self, model: Draft) -> Draft | None:
        """Another draft from the same shelves, if they still have enough."""
        wanted: dict[int, int] = {}
        for lot, copies in model.lots.items():
            wanted[lot.shelf] = wanted.get(lot.shelf, 0) + copies
        draft = Draft(self.axes)
        return draft if all(self.draw(draft, shelf, n) == n for shelf, n in wanted.items()) else None

    def take_out(self, draft: Draft) -> None:
        for lot, copies in draft.lots.items():
            lot.left -= copies
            self.left[lot.shelf] -= copies
            if not lot.left:
                lots = self._shelves[lot.shelf]
                lots.remove(lot)
                if not lots:
                    self._stocked[lot.shelf] = False

    def put_back(self, draft: Draft) -> None:
        for lot, copies in draft.lots.items():
            if not lot.left:
                self._shelves[lot.shelf].insert(0, lot)
                self._stocked[lot.shelf] = True
            lot.left += copies
            self.left[lot.shelf] += copies

    def lots(self) -> Iterator[Lot]:
        return (lot for shelf in self.shelves().tolist() for lot in self._shelves[shelf])


def crowds(shape: Shape) -> list[Crowd]:
    return [
        (tally, max(1, cap // pods), shape.offers)
        for tally, cap in shape.caps
        for fed, pods in shape.feeds
        if fed is tally
    ]


def _hardest_first(shape: Shape) -> int:
    return -len(shape.caps) - len(shape.feeds)
