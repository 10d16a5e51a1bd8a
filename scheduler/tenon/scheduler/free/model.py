"""A model of kube-scheduler that places the same pods, one at a time, in several clusters at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tenon.scheduler.compiled import PodClass
from tenon.scheduler.constraints.compiler import Profile
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.columns import NOWHERE, Columns, Flags, TallyColumns
from tenon.scheduler.free.default_spread import Crowding, Replicas
from tenon.scheduler.free.filters import Filter, filters
from tenon.scheduler.free.scores import Scorer, scorers, spread_score
from tenon.scheduler.packing.cover import Indices

# kube-scheduler rounds each score down to a whole number, and breaks ties at random.
_NOISE = 1.5
_NOISE_ROWS = 1021
_CPU, _MEMORY, _PODS = range(3)


class Turns(NamedTuple):
    pods: list[PodClass]
    # For each turn, the column that the pod got in each row. A pod that is tried again has two turns.
    columns: Indices
    # Whether the pod was left without a node for good.
    stranded: Flags


class _Rules(NamedTuple):
    # None if every node suits.
    suitable: Flags | None
    filters: list[Filter]
    scorers: list[Scorer]
    feeds: list[TallyColumns]


class _Tallies(dict[Tally, TallyColumns]):
    def __init__(self, columns: Columns) -> None:
        super().__init__()
        self._columns = columns

    def __missing__(self, tally: Tally) -> TallyColumns:
        return self.setdefault(tally, self._columns.tally(tally))


class SchedulerModel:
    def __init__(self, columns: Columns, replicas: Replicas | None, dice: np.random.Generator) -> None:
        """Without `replicas`, no pod is spread by default. That is quicker, and changes no filter."""
        self._columns, self._owners = columns, replicas.owners if replicas else {}
        self._free, allocatable = columns.rooms()
        self._free[_CPU][~columns.is_node | (self._free[_PODS] < 1)] = -np.inf
        self._percent = 100 / np.maximum(allocatable, 1)
        self._flat = self._free.reshape(len(self._free), -1)
        rows, self._width = columns.positions.shape
        self._row_starts = np.arange(rows) * self._width
        self._noise = dice.random(self._width + _NOISE_ROWS) * _NOISE
        self._turn = 0
        self._tallies, self._crowding = (
            _Tallies(columns),
            Crowding(replicas.running if replicas else {}, columns),
        )
        self._rules: dict[Profile, _Rules] = {}

    def run(self, pods: Sequence[PodClass]) -> Turns:
        tick, pods = self._columns.cluster.compiled.progress.tick, list(pods)
        chosen = np.empty((len(pods), len(self._row_starts)), np.intp)
        for turn, pod in enumerate(pods):
            chosen[turn] = self._place(pod, None)
            if not turn % 512:
                tick()
        stranded = chosen == NOWHERE
        # Another pod's place can be what a spread or an affinity was waiting for.
        again, is_helping = [], True
        waiting = [
            turn for turn in np.flatnonzero(stranded.any(axis=1)).tolist() if pods[turn].profile.may_wait
        ]
        while waiting and is_helping:
            is_helping = False
            for turn in waiting:
                if (columns := self._place(pods[turn], stranded[turn])).any():
                    stranded[turn] &= columns == NOWHERE
                    pods.append(pods[turn])
                    again.append(columns)
                    is_helping = True
            waiting = [turn for turn in waiting if stranded[turn].any()]
        extra = np.zeros((len(again), stranded.shape[1]), np.bool_)
        return Turns(pods, np.vstack([chosen, *again]), np.vstack([stranded, extra]))

    def _place(self, pod: PodClass, rows: Flags | None) -> Indices:
        free, size = self._free, pod.size
        rules = self._rules.get(pod.profile) or self._compile(pod)
        # LeastAllocated and BalancedAllocation add up to the share that is left of the scarcer resource.
        score = np.minimum(
            (free[_CPU] - size[_CPU]) * self._percent[_CPU],
            (free[_MEMORY] - size[_MEMORY]) * self._percent[_MEMORY],
        )
        feasible = score >= 0
        others = [axis for axis in range(_PODS + 1, len(size)) if size[axis]]
        for axis in others:
            feasible &= free[axis] >= size[axis]
        if rules.suitable is not None:
            feasible &= rules.suitable
        for passing in rules.filters:
            feasible &= passing()
        if rows is not None:
            feasible &= rows[:, None]

        self._turn = start = (self._turn + 389) % _NOISE_ROWS
        score += self._noise[start : start + self._width]
        for scorer in rules.scorers:
            score += scorer(feasible)
        crowding = self._crowding.of(self._owners[pod]) if pod in self._owners else None
        if crowding is not None:
            score += spread_score(crowding, feasible)
        columns: Indices = np.where(feasible, score, -np.inf).argmax(axis=1)

        chosen, flat = columns + self._row_starts, self._flat
        for axis in (_MEMORY, *others):
            flat[axis][chosen] -= size[axis]
        flat[_PODS][chosen] = slots = flat[_PODS][chosen] - 1
        flat[_CPU][chosen] -= np.where(slots > 0, size[_CPU], np.inf)
        for tally in rules.feeds:
            _feed(tally, chosen)
        if crowding is not None:
            self._crowding.add(crowding, chosen)
        return columns

    def _compile(self, pod: PodClass) -> _Rules:
        columns, compiled, profile = self._columns, self._columns.cluster.compiled, pod.profile
        allowed = compiled.allowed(profile)
        for spread in profile.spreads:
            allowed &= compiled.targets.having(spread.tally.key)
        rules = self._rules[profile] = _Rules(
            None if allowed == compiled.targets.everything else columns.nodes_in(allowed),
            list(filters(profile, columns, self._tallies)),
            list(scorers(pod, columns, self._tallies)),
            [self._tallies[tally] for tally in profile.feeds],
        )
        return rules


def _feed(tally: TallyColumns, chosen: Indices) -> None:
    counts, counted, domains, is_empty = tally
    is_counted = counted.take(chosen)
    is_empty &= ~is_counted
    if domains is None:
        counts.reshape(-1)[chosen] += is_counted
    else:
        counts += domains == np.where(is_counted, domains.take(chosen), -2)[:, None]
