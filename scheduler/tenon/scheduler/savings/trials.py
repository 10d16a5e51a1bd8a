"""Where kube-scheduler would put the pods of some nodes, with this or that set of new nodes beside."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tenon.scheduler.compiled import PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.columns import NOWHERE, Columns, Flags
from tenon.scheduler.free.model import SchedulerModel, Turns
from tenon.scheduler.savings.cluster import MovingCluster
from tenon.scheduler.savings.order import eviction_rank
from tenon.scheduler.targets.nodes import SimulatedNode

# Pods that prefer to be apart keep up to so many of the nodes or zones that they have.
KEPT_DOMAINS = 3
# Small pods can fill nodes to the last millicore in the model, and then any difference in a real cluster
# strands one. So there must be room for one more pod in every so many.
_PODS_A_SPARE = 60


class Move(NamedTuple):
    pod: PodClass
    home: SimulatedNode


class Outcome(NamedTuple):
    """One order of arrival, with a row for each set of new nodes."""

    moves: list[Move]
    columns: Columns
    turns: Turns
    # By row: every pod found a node, and those that prefer to be apart still are.
    holds: Flags

    def stranded(self, row: int) -> list[Move]:
        return [self.moves[turn] for turn in np.flatnonzero(self.turns.stranded[:, row]).tolist()]

    def bindings(self, row: int, new: Sequence[SimulatedNode]) -> list[tuple[PodClass, SimulatedNode]]:
        nodes, first = [*self.columns.existing, *new], self.columns.first_existing
        chosen = zip(self.turns.pods, self.turns.columns[:, row].tolist(), strict=True)
        return [(pod, nodes[column - first]) for pod, column in chosen if column != NOWHERE]


def apart_by_preference(pod: PodClass) -> list[Tally]:
    """The tallies of the pod's preferred spreads and anti-affinities among its own like."""
    rules = (rule for rule in pod.profile.preferences if isinstance(rule, PodRule))
    return [
        rule.tally for rule in rules if not isinstance(rule, Affinity) and rule.tally in pod.profile.feeds
    ]


class Trial:
    """The removal of some nodes. `at_once` is how many drain together, or 0 if pods come in any order."""

    def __init__(
        self,
        cluster: MovingCluster,
        nodes: Sequence[SimulatedNode],
        receivers: Sequence[SimulatedNode],
        at_once: int,
        dice: np.random.Generator,
    ) -> None:
        self._cluster, self.nodes, self.receivers, self._dice = cluster, nodes, receivers, dice
        self.moves = [Move(pod, node) for node in nodes for pod in cluster.pods[node]]
        self._plain = [
            index
            for index, (pod, _) in enumerate(self.moves)
            if not (pod.profile.feeds or pod.profile.between_pods)
        ]
        self._ranks = np.zeros(len(self.moves))
        if at_once:
            waves = {node: number // at_once for number, node in enumerate(nodes)}
            ranks = {pod: eviction_rank(pod.template.requests, pod.template.rules) for pod, _ in self.moves}
            after = max(ranks.values(), default=0) + 1
            self._ranks[:] = [waves[home] * after + ranks[pod] for pod, home in self.moves]
        soft = {
            tally for pod, _ in self.moves if pod.profile.preferences for tally in apart_by_preference(pod)
        }
        self._kept = {tally: min(KEPT_DOMAINS, len(cluster.censuses[tally].counts)) for tally in soft}

    def run(
        self,
        additions: Sequence[Sequence[int]],
        *,
        spreads_by_default: bool = True,
        with_margin: bool = False,
    ) -> Outcome:
        """Each addition lists the positions of its nodes' offers. The margin is a few pods twice over."""
        cluster, order = self._cluster, np.arange(len(self.moves))
        if with_margin and self._plain:
            order = np.append(order, self._dice.choice(self._plain, len(self._plain) // _PODS_A_SPARE))
        order = order[np.argsort(self._ranks[order] + self._dice.random(len(order)))]
        moves = [self.moves[index] for index in order.tolist()]
        with cluster.without_pods_of(self.nodes):
            columns = Columns(cluster, self.receivers, additions)
            model = SchedulerModel(columns, cluster.replicas if spreads_by_default else None, self._dice)
            turns = model.run([pod for pod, _ in moves])
            holds: Flags = np.logical_not(turns.stranded.any(axis=0)).reshape(-1)
            self._require_apart(columns, turns, holds)
        return Outcome(moves, columns, turns, holds)

    def _require_apart(self, columns: Columns, turns: Turns, holds: Flags) -> None:
        censuses = self._cluster.censuses
        short = {tally for tally, kept in self._kept.items() if len(censuses[tally].counts) < kept}
        fed = defaultdict(list)
        for turn, pod in enumerate(turns.pods if short else ()):
            for tally in short.intersection(pod.profile.feeds):
                fed[tally].append(turn)
        for row in np.flatnonzero(holds).tolist() if fed else ():
            for tally, own in fed.items():
                chosen = set(turns.columns[own, row].tolist()) - {NOWHERE}
                domains = {self._domain(tally, columns, row, column) for column in chosen}
                if len(domains.union(censuses[tally].counts)) < self._kept[tally]:
                    holds[row] = False
                    break

    def _domain(self, tally: Tally, columns: Columns, row: int, column: int) -> str | None:
        if column < columns.first_new:
            return columns.existing[column - columns.first_existing].label(tally.key)
        offer = self._cluster.compiled.offer_table.offers[columns.positions[row, column]]
        return f"<column {column}>" if tally.is_local else offer.label(tally.key)
