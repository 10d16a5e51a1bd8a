"""The pods that are still to be packed, bucketed by size so that NumPy can choose among them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.packing.load import Item, Load
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.targets.offer_table import Vector

# After this many of a bucket's entries clash with a node, the others are taken to clash too.
_MOST_CLASHES = 8
_GOLDEN_RATIO = 0.6180339887498949

# Pods of which a node may hold only so many, however small they are: the tally, the cap and their offers.
ConflictSet = tuple[Tally, int, Mask]


@dataclass(slots=True, eq=False)
class ItemCount:
    """How many copies of an item are left, and which bucket holds them."""

    item: Item
    left: int
    bucket: int


class Draft(Load):
    """A trial load for one node. Its items count as unpacked until `Unpacked.take_out` is called."""

    __slots__ = ("entries",)

    def __init__(self, axes: int) -> None:
        super().__init__(axes)
        self.entries: dict[ItemCount, int] = {}

    def draw(self, entry: ItemCount, copies: int) -> None:
        self.add(entry.item, copies)
        self.entries[entry] = self.entries.get(entry, 0) + copies

    def contents(self) -> tuple[tuple[Item, int], ...]:
        return tuple([(entry.item, copies) for entry, copies in self.entries.items()])


class Unpacked:
    """The items left to pack, in buckets of equal size, offers and conflict set."""

    def __init__(self, wanted: Mapping[Item, int]) -> None:
        need: Counter[ConflictSet] = Counter()
        for item, copies in wanted.items():
            for conflict in conflicts(item):
                need[conflict] += copies
        bucketed: dict[tuple[Vector, Mask, ConflictSet | None], list[Item]] = {}
        for item in wanted:
            worst = max(conflicts(item), key=lambda c: need[c] / c[1], default=None) if item.caps else None
            bucketed.setdefault((item.size, item.offers, worst), []).append(item)
        # In this order every run of buckets is a fair sample of the sizes.
        by_size = sorted(bucketed, key=lambda key: key[0])
        keys = [by_size[i] for i in scattered(len(by_size))]

        self.masks = list(dict.fromkeys(key[1] for key in keys))
        self.conflicts = list(dict.fromkeys(key[2] for key in keys if key[2]))
        mask_index = {mask: index for index, mask in enumerate(self.masks)}
        conflict_index: dict[ConflictSet | None, int] = {
            conflict: index for index, conflict in enumerate(self.conflicts)
        }
        self.sizes: Floats = np.array([key[0] for key in keys], np.float64).T.copy()
        self.axes = len(self.sizes)
        self.mask_of: Indices = np.array([mask_index[key[1]] for key in keys], np.intp)
        # Buckets in no conflict set get the index after the last.
        self.conflict_of: Indices = np.array(
            [conflict_index.get(key[2], len(self.conflicts)) for key in keys], np.intp
        )
        self.conflict_caps: Floats = np.array([*(cap for _, cap, _ in self.conflicts), np.inf])
        self._buckets = [
            [ItemCount(item, wanted[item], bucket) for item in sorted(bucketed[key], key=_hardest_first)]
            for bucket, key in enumerate(keys)
        ]
        self.left: Floats = np.array(
            [sum([entry.left for entry in entries]) for entries in self._buckets], np.float64
        )
        self._non_empty = self.left > 0

    def buckets(self) -> Indices:
        return np.flatnonzero(self._non_empty)

    def nodes_needed(self) -> Floats:
        """For each conflict set, and then 0 for the buckets in none."""
        return np.bincount(self.conflict_of, self.left, len(self.conflict_caps)) / self.conflict_caps

    def draw(self, draft: Draft, bucket: int, wanted: int) -> int:
        """Add up to `wanted` from a bucket to the draft, and return how many."""
        got = clashes = 0
        for entry in self._buckets[bucket]:
            copies = min(wanted - got, entry.left - draft.entries.get(entry, 0))
            if copies and (entry.item.caps or draft.caps):
                copies = draft.admits(entry.item, copies)
                clashes += not copies
            if copies:
                draft.draw(entry, copies)
                got += copies
            if got == wanted or clashes == _MOST_CLASHES:
                break
        return got

    def repeat(self, model: Draft) -> Draft | None:
        """Another draft from the same buckets, if they still have enough."""
        wanted: dict[int, int] = {}
        for entry, copies in model.entries.items():
            wanted[entry.bucket] = wanted.get(entry.bucket, 0) + copies
        draft = Draft(self.axes)
        return draft if all(self.draw(draft, bucket, n) == n for bucket, n in wanted.items()) else None

    def take_out(self, draft: Draft) -> None:
        for entry, copies in draft.entries.items():
            entry.left -= copies
            self.left[entry.bucket] -= copies
            if not entry.left:
                entries = self._buckets[entry.bucket]
                entries.remove(entry)
                if not entries:
                    self._non_empty[entry.bucket] = False

    def put_back(self, draft: Draft) -> None:
        for entry, copies in draft.entries.items():
            if not entry.left:
                self._buckets[entry.bucket].insert(0, entry)
                self._non_empty[entry.bucket] = True
            entry.left += copies
            self.left[entry.bucket] += copies

    def entries(self) -> Iterator[ItemCount]:
        return (entry for bucket in self.buckets().tolist() for entry in self._buckets[bucket])


def scattered(count: int) -> list[int]:
    """The numbers below `count`, in an order in which every run is a fair sample."""
    order: list[int] = (np.arange(count) * _GOLDEN_RATIO % 1).argsort().tolist()
    return order


def conflicts(item: Item) -> list[ConflictSet]:
    return [
        (tally, max(1, cap // pods), item.offers)
        for tally, cap in item.caps
        for fed, pods in item.feeds
        if fed is tally
    ]


def _hardest_first(item: Item) -> int:
    return -len(item.caps) - len(item.feeds)
