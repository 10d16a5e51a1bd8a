"""kube-scheduler 1.34's default scores that depend on a pod's rules, for all columns at once.

Each is right up to a constant for its row, which changes no choice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from tenon.scheduler.compiled import PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.spread import Skew
from tenon.scheduler.constraints.taints import Taints
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.columns import Columns, Flags, Scores, TallyColumns
from tenon.scheduler.targets.index import NAME

# Takes the columns that have passed every filter.
Scorer = Callable[[Flags], Scores]

# Each plugin's weight, times the 100 that it scores out of.
_TAINTS, _NODE_AFFINITY, _POD_AFFINITY, _SPREAD = 300, 200, 200, 200
# A nominated node is tried before any is scored.
_NOMINATED = np.float32(10_000)


def scorers(pod: PodClass, columns: Columns, tallies: Mapping[Tally, TallyColumns]) -> Iterator[Scorer]:
    profile = pod.profile
    if name := pod.template.rules.nominated:
        yield partial(
            _fixed, columns.nodes_in(columns.cluster.targets.by_value(NAME).get(name, 0)) * _NOMINATED
        )
    preferred = np.zeros(columns.positions.shape, np.float32) if profile.preferences else None
    spreads, terms = [], []
    for weight, rule in zip(profile.weights, profile.preferences, strict=True):
        if isinstance(rule, Skew):
            spreads.append((rule, tallies[rule.tally], domain_weight(columns, tallies[rule.tally].domains)))
        elif isinstance(rule, PodRule):
            terms.append((weight if isinstance(rule, Affinity) else -weight, tallies[rule.tally].counts))
        elif isinstance(rule, Taints):
            yield partial(
                _fixed, columns.nodes_in(columns.cluster.targets.passing(rule)) * np.float32(_TAINTS)
            )
        elif preferred is not None:
            preferred += weight * columns.nodes_in(columns.cluster.targets.passing(rule))
    if preferred is not None and preferred.any():
        yield partial(_share_of_most, preferred, _NODE_AFFINITY)
    if spreads:
        yield partial(_stated_spreads, spreads)
    if terms:
        yield partial(_pod_affinity, terms)


def domain_weight(columns: Columns, domains: np.ndarray | None) -> Scores:
    """What one pod in a domain counts for, by row. It grows with the number of domains."""
    if domains is None:
        count = columns.is_node.sum(axis=1)
    else:
        count = np.array(
            [len(np.unique(row[nodes])) for row, nodes in zip(domains, columns.is_node, strict=True)]
        )
    weights: Scores = np.log(count + 2).astype(np.float32)[:, None]
    return weights


def spread_score(crowding: Scores, feasible: Flags) -> Scores:
    return _share_of_most(crowding, -_SPREAD, feasible)


def _fixed(scores: Scores, _: Flags) -> Scores:
    return scores


def _share_of_most(raw: Scores, weight: int, feasible: Flags) -> Scores:
    scores: Scores = raw * (weight / (raw * feasible).max(axis=1, keepdims=True, initial=1))
    return scores


def _stated_spreads(spreads: Sequence[tuple[Skew, TallyColumns, Scores]], feasible: Flags) -> Scores:
    crowding = np.zeros(feasible.shape, np.float32)
    for rule, tally, weight in spreads:
        crowding += tally.counts * weight + (rule.spread.max_skew - 1)
    return spread_score(crowding, feasible)


def _pod_affinity(terms: Sequence[tuple[int, Scores]], feasible: Flags) -> Scores:
    raw = np.zeros(feasible.shape, np.float32)
    for weight, counts in terms:
        raw += weight * counts
    least = raw.min(axis=1, keepdims=True, where=feasible, initial=raw.max())
    return _share_of_most(raw - least, _POD_AFFINITY, feasible)
