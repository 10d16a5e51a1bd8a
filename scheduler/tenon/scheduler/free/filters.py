"""The required rules between pods, for all columns at once. `constraints/` has the last word on each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.compiler import Profile
from tenon.scheduler.constraints.spread import Skew
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.columns import Columns, Flags, Scores, TallyColumns
from tenon.scheduler.targets.masks import Mask

Filter = Callable[[], Flags]


def filters(profile: Profile, columns: Columns, tallies: Mapping[Tally, TallyColumns]) -> Iterator[Filter]:
    for rule in profile.pod_rules:
        tally = tallies[rule.tally]
        if not isinstance(rule, Affinity):
            yield partial(np.less_equal, tally.counts, 0)
        elif rule.selects_itself:
            yield partial(_joining, tally, [tallies[sibling].is_empty for sibling in rule.siblings])
        else:
            yield partial(np.greater, tally.counts, 0)
    for spread in profile.spreads:
        yield _spread(spread, columns, tallies[spread.tally], columns.cluster.compiled.allowed(profile))


def _joining(tally: TallyColumns, are_empty: Sequence[Flags]) -> Flags:
    is_first = are_empty[0] if len(are_empty) == 1 else np.logical_and.reduce(are_empty)
    joined = tally.counts > 0
    return joined | tally.counted & is_first[:, None] if is_first.any() else joined


def _spread(rule: Skew, columns: Columns, tally: TallyColumns, allowed: Mask) -> Filter:
    present = columns.spread_domains(rule.tally, allowed)
    if tally.domains is None and present[0, : columns.first_existing].any():
        return partial(np.less_equal, tally.counts, rule.slack)  # A fresh hostname is always empty.
    absent = np.where(present, np.float32(0), np.float32(np.inf))
    if rule.spread.min_domains > 1:
        for row, found in enumerate(present):
            count = found.sum() if tally.domains is None else len(np.unique(tally.domains[row][found]))
            if count < rule.spread.min_domains:
                absent[row, 0] = 0  # The first column's count stays 0.
    return partial(_within_skew, tally.counts, absent, rule.slack)


def _within_skew(counts: Scores, absent: Scores, slack: int) -> Flags:
    allowed: Flags = counts <= (counts + absent).min(axis=1, keepdims=True) + slack
    return allowed
