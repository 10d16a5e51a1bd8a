"""A cluster whose pods move, and whose nodes come and go, from step to step."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import add, sub

from tenon.model import labels
from tenon.model.quantity import CPU
from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.columns import Cluster
from tenon.scheduler.free.default_spread import Replicas
from tenon.scheduler.problem import ExistingNode
from tenon.scheduler.targets.masks import EVERYWHERE, Mask
from tenon.scheduler.targets.nodes import SimulatedNode


@dataclass(slots=True)
class Census:
    """One tally's pods by domain. Unlike a plan's counts, these can fall."""

    counted: Mask
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def is_empty(self) -> bool:
        return not self.counts


class MovingCluster(Cluster):
    """It takes over the compiled problem's nodes, whose `room` and `feeds` then follow their pods."""

    def __init__(self, compiled: CompiledProblem) -> None:
        first = len(compiled.offer_table.offers)
        # A node that a step adds stands at its offer's position.
        self._position = {node: at for at, node in enumerate(compiled.existing, first)}
        self.censuses = {tally: Census(tally.counted(compiled.targets)) for tally in compiled.tallies}
        super().__init__(compiled, self._position, self.censuses, compiled.targets.everything)
        self.replicas, self.budget = Replicas(compiled), compiled.budget
        # The nodes that are there, with the pods that could leave them.
        self.pods: dict[SimulatedNode, list[PodClass]] = {node: [] for node in compiled.existing}
        self._present = compiled.targets.everything & ~compiled.offer_table.everything
        # In millicores.
        self.cores_by_zone = Counter[str | None]()
        for node in compiled.existing:
            self._count_node(node, 1)

    def spread_reach(self, tally: Tally, allowed: Mask) -> Mask:
        # A node that is being drained stays a domain until it is gone, and by hostname an empty one.
        return EVERYWHERE if tally.is_local else self._present

    def bind(self, pod: PodClass, node: SimulatedNode) -> None:
        self.pods[node].append(pod)
        node.room = tuple(map(sub, node.room, pod.size))
        self._count_pod(pod, node, 1)

    def launch(self, offer: int) -> SimulatedNode:
        node = self.compiled.launch(offer)
        node.feeds = dict(node.feeds)
        self._position[node], self.pods[node] = offer, []
        self._present |= 1 << offer
        self._count_node(node, 1)
        self.budget = self.budget.after(self.compiled.offer_table.offers[offer])
        return node

    def evict_all(self, node: SimulatedNode) -> list[PodClass]:
        pods, self.pods[node] = self.pods[node], []
        for pod in pods:
            node.room = tuple(map(add, node.room, pod.size))
            self._count_pod(pod, node, -1)
        return pods

    def remove(self, node: SimulatedNode) -> None:
        """With whatever is on it."""
        assert isinstance(node.source, ExistingNode)
        self.evict_all(node)
        del self.pods[node]
        self._count_node(node, -1)
        self._present &= ~(1 << self._position[node])
        self.budget = self.budget.released(node.source)

    @contextmanager
    def without_pods_of(self, nodes: Sequence[SimulatedNode]) -> Iterator[None]:
        """No rule counts these nodes' pods meanwhile."""
        self._count_pods(nodes, -1)
        try:
            yield
        finally:
            self._count_pods(nodes, 1)

    def _count_node(self, node: SimulatedNode, change: int) -> None:
        self.cores_by_zone[node.label(labels.ZONE)] += change * node.allocatable[CPU]
        self._count(node, node.feeds.items(), change)

    def _count_pods(self, nodes: Sequence[SimulatedNode], change: int) -> None:
        for node in nodes:
            for pod in self.pods[node]:
                self._count_pod(pod, node, change)

    def _count_pod(self, pod: PodClass, node: SimulatedNode, change: int) -> None:
        if feeds := pod.profile.feeds:
            for tally in feeds:
                node.feeds[tally] = node.feeds.get(tally, 0) + change
            self._count(node, ((tally, 1) for tally in feeds), change)
        if (owner := self.replicas.owners.get(pod)) is not None:
            siblings = self.replicas.running[owner]
            if count := siblings.get(node, 0) + change:
                siblings[node] = count
            else:
                del siblings[node]

    def _count(self, node: SimulatedNode, fed: Iterable[tuple[Tally, int]], change: int) -> None:
        position = self._position[node]
        for tally, pods in fed:
            census = self.censuses[tally]
            if pods and census.counted >> position & 1 and (value := node.label(tally.key)) is not None:
                census.counts[value] += change * pods
                if not census.counts[value]:
                    del census.counts[value]
