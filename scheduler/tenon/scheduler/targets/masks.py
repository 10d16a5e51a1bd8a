"""Sets of targets as Python integers, in which bit `i` stands for target `i`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)

Mask = int
EVERYWHERE: Mask = -1


def lowest(mask: Mask) -> int:
    return (mask & -mask).bit_length() - 1


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def narrowed_if_any(mask: Mask, preferred: Mask) -> Mask:
    """The preferred part of `mask`, or all of it if no part is preferred."""
    return mask & preferred if mask & preferred else mask


def from_flags(flags: NDArray[np.bool_]) -> Mask:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def members(mask: Mask) -> NDArray[np.intp]:
    return np.flatnonzero(flags_of(mask, mask.bit_length()))


def flags_of(mask: Mask, length: int) -> NDArray[np.bool_]:
    raw = np.frombuffer(mask.to_bytes((length + 7) // 8, "little"), np.uint8)
    return np.unpackbits(raw, count=length, bitorder="little").view(np.bool_)


def grouped(values: Iterable[K | None], start: int = 0) -> dict[K, Mask]:
    """The targets that have each value, given one value a target from position `start` on."""
    positions = defaultdict(list)
    for position, value in enumerate(values, start):
        if value is not None:
            positions[value].append(position)
    return {value: _from_positions(found) for value, found in positions.items()}


def _from_positions(ascending: Sequence[int]) -> Mask:
    first = ascending[0]
    if len(ascending) < 24:
        return sum(1 << position - first for position in ascending) << first
    flags = np.zeros(ascending[-1] + 1, np.bool_)
    flags[ascending] = True
    return from_flags(flags)


def split(whole: Mask, cuts: Iterable[Mask]) -> list[Mask]:
    """The largest parts of `whole` that lie wholly inside or outside each cut."""
    parts = [whole] if whole else []
    for cut in cuts:
        parts = [piece for part in parts for piece in (part & cut, part & ~cut) if piece]
    return parts


class ThresholdIndex:
    """Finds the targets whose amount of something is at least a given one."""

    def __init__(self, amounts: NDArray[np.int64]) -> None:
        self._amounts: list[int] = np.unique(amounts).tolist()
        # Most of them are never asked for.
        self._masks: dict[int, Mask] = {len(self._amounts): 0}
        self._all = amounts

    def at_least(self, amount: int) -> Mask:
        if (mask := self._masks.get(index := bisect_left(self._amounts, amount))) is None:
            mask = self._masks[index] = from_flags(self._all >= self._amounts[index])
        return mask
