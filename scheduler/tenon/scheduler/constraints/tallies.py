"""Counts of pods by domain, which is all that the rules between pods need to know."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tenon.scheduler.targets.index import LOCAL_KEYS, NodeRule, TargetIndex
from tenon.scheduler.targets.masks import Mask


@dataclass(slots=True, eq=False)
class Tally:
    """A set of pods to count by topology domain. A pod that it counts is said to feed it."""

    key: str
    # Only pods on the nodes that pass these rules and have these labels are counted.
    scope: tuple[NodeRule, ...] = ()
    scope_keys: tuple[str, ...] = ()
    counts_terminating: bool = True
    # The offers on which a DaemonSet's pod would feed it.
    daemon_offers: Mask = 0
    is_local: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_local = self.key in LOCAL_KEYS

    def counted(self, targets: TargetIndex) -> Mask:
        mask = targets.passing(*self.scope)
        for key in (self.key, *self.scope_keys):
            mask &= targets.having(key)
        return mask


class DomainCounts:
    """One tally's counts. Targets are also kept by their domain's count, so no rule has to visit each."""

    __slots__ = ("_by_value", "_levels", "counted", "counts", "is_empty", "occupied")

    def __init__(self, tally: Tally, targets: TargetIndex) -> None:
        self.counted = tally.counted(targets)
        self.counts: dict[str, int] = {}
        self.occupied: Mask = 0
        self.is_empty = True
        self._by_value = targets.by_value(tally.key)
        self._levels: dict[int, Mask] = {}

    def add(self, value: str, pods: int = 1) -> None:
        domain, levels = self._by_value[value], self._levels
        before = self.counts.get(value, 0)
        self.counts[value] = after = before + pods
        if not before:
            self.occupied |= domain
            self.is_empty = False
        elif rest := levels[before] ^ domain:
            levels[before] = rest
        else:
            del levels[before]
        levels[after] = levels.get(after, 0) | domain

    def least(self, among: Mask) -> int:
        if among & self.occupied != among:
            return 0
        return min([count for count, mask in self._levels.items() if mask & among], default=0)

    def above(self, limit: int) -> Mask:
        found = 0
        for count, mask in self._levels.items():
            if count > limit:
                found |= mask
        return found


class Counts(dict[Tally, DomainCounts]):
    def __init__(self, targets: TargetIndex, nodes: Mask, tallies: Iterable[Tally]) -> None:
        super().__init__((tally, DomainCounts(tally, targets)) for tally in tallies)
        self.targets = targets
        # The targets that are nodes rather than offers.
        self.nodes = nodes
