"""A cluster with all its nodes, as pods are bound to it one by one."""

from collections.abc import Sequence
from operator import sub
from typing import NamedTuple

import numpy as np

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.targets.index import TargetIndex
from tenon.scheduler.targets.masks import EVERYWHERE, Mask, from_flags
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import Vector


class Binding(NamedTuple):
    """One pod of a class on a node."""

    pod_class: PodClass
    node: SimulatedNode
    # The offers that meet the pod's node rules, and those of its node preferences that the plan meets.
    suitable: Mask


class SimulatedCluster:
    def __init__(self, compiled: CompiledProblem, planned: Sequence[SimulatedNode] = ()) -> None:
        self.planned = list(planned)
        self.bindings: list[Binding] = []
        # The nodes' spare room is part of the plan, so no smaller type may stand in for one.
        self.keeps_room = False
        self.targets = TargetIndex(planned, compiled.targets) if planned else compiled.targets
        self._first = len(compiled.offer_table.offers)
        self._nodes = [*compiled.existing, *planned]
        self.position = {node: position for position, node in enumerate(self._nodes, self._first)}
        self.free: dict[SimulatedNode, Vector] = {node: node.room for node in self._nodes}
        self.suitable: dict[SimulatedNode, Mask] = dict.fromkeys(planned, EVERYWHERE)
        self.counts = Counts(
            self.targets, self.targets.everything & ~compiled.offer_table.everything, compiled.tallies
        )
        self._table = np.zeros((len(compiled.offer_table.resources), len(self._nodes)), np.int64)
        self._stale = dict.fromkeys(self._nodes)
        for node in self._nodes:
            for tally, pods in node.feeds.items():
                self._feed(tally, node, pods)

    def node_at(self, position: int) -> SimulatedNode:
        return self._nodes[position - self._first]

    def roomy(self, size: Vector) -> Mask:
        """The nodes that have room for a pod of this size."""
        if not self._nodes:
            return 0
        for node in self._stale:
            self._table[:, self.position[node] - self._first] = self.free[node]
        self._stale.clear()
        return from_flags(np.logical_and.reduce(self._table >= np.array(size)[:, None])) << self._first

    def used(self, node: SimulatedNode) -> Vector:
        return tuple(map(sub, node.room, self.free[node]))

    def set_aside(self, node: SimulatedNode, size: Vector) -> None:
        """Take room without a pod. It must be given back, with the opposite amounts."""
        self.free[node] = tuple(map(sub, self.free[node], size))
        self._stale[node] = None

    def bind(self, binding: Binding) -> None:
        pod_class, node, suitable = binding
        self.bindings.append(binding)
        self.free[node] = tuple(map(sub, self.free[node], pod_class.size))
        self._stale[node] = None
        if node in self.suitable:
            self.suitable[node] &= suitable
        for tally in pod_class.profile.feeds:
            self._feed(tally, node, 1)

    def _feed(self, tally: Tally, node: SimulatedNode, pods: int) -> None:
        domain_counts = self.counts[tally]
        if domain_counts.counted & 1 << self.position[node] and (value := node.label(tally.key)) is not None:
            domain_counts.add(value, pods)
