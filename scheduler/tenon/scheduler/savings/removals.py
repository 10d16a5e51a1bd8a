"""Which sets of nodes are worth a trial, and which nodes their pods are tried on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tenon.model import labels
from tenon.model.quantity import CPU, MEMORY
from tenon.scheduler.savings.cluster import MovingCluster
from tenon.scheduler.savings.ledger import Ledger
from tenon.scheduler.savings.market import Market
from tenon.scheduler.savings.terms import NodeTerms, Role, Terms
from tenon.scheduler.targets.masks import union
from tenon.scheduler.targets.nodes import SimulatedNode

# A step may have this many nodes whatever the budget, and then drains them in turns. With a budget of one
# node, two could otherwise never be merged.
_SMALL_STEP = 8
_MOST_PODS = 3000
# Past so many nodes with room, only some are counted on: until they have so many times the room needed.
_MOST_RECEIVERS, _AMPLE = 200, 1.3
# Of a node's size. Less room than this is a gap.
_GAP = 0.08
# A node that costs this much more than its room is worth should go, and not be filled.
_DEAR = 1.2

Nodes = tuple[SimulatedNode, ...]


class Removal(NamedTuple):
    nodes: Nodes
    price: float
    # What it could save at the very best.
    hope: float


def _shares(node: SimulatedNode) -> tuple[float, float]:
    """What is free of its CPU and its memory."""
    whole = node.allocatable
    return node.room[0] / max(1, whole[CPU]), node.room[1] / max(1, whole[MEMORY])


class Removals:
    def __init__(self, cluster: MovingCluster, market: Market, terms: Terms, ledger: Ledger) -> None:
        self._ledger = ledger
        self._cluster, self._market, self._terms = cluster, market, terms
        self.of = {node: terms.nodes.get(node.name, NodeTerms()) for node in cluster.pods}
        open_nodes = (n for n, own in self.of.items() if own.role in (Role.CANDIDATE, Role.STAYS))
        self._receivers = [node for node in open_nodes if not node.cordoned]
        self._dear: set[SimulatedNode] = set()
        if len(self._receivers) > _MOST_RECEIVERS:
            self._dear = set(filter(self._is_dear, self._receivers))
            self._receivers.sort(key=lambda node: (node in self._dear, -min(_shares(node))))

    def note_added(self, nodes: Iterable[SimulatedNode]) -> None:
        self._receivers = [*nodes, *filter(self._cluster.pods.__contains__, self._receivers)]

    def worth(self, node: SimulatedNode) -> float:
        """What its pods would cost on the best nodes for them."""
        worth, pods = self._market.worth, self._cluster.pods[node]
        if all(pod in worth for pod in pods):
            return sum(map(worth.__getitem__, pods))
        return self.of[node].price_per_hour * (1 - min(_shares(node)))

    def by_pool(self, candidates: Iterable[SimulatedNode]) -> dict[str, list[SimulatedNode]]:
        """Those that waste the largest share of their price come first."""
        found = defaultdict(list)
        for node in sorted(candidates, key=lambda n: self.worth(n) / max(self.of[n].price_per_hour, 1e-9)):
            found[self.of[node].pool].append(node)
        return found

    def promising(self, candidates: Collection[SimulatedNode]) -> list[Removal]:
        """Each node alone, and ever more of the most wasteful, in a pool and in each of its zones."""
        sets: dict[Nodes, None] = {}
        for ranked in self.by_pool(candidates).values():
            zones = defaultdict(list)
            for node in ranked:
                zones[node.label(labels.ZONE)].append(node)
            for line in (ranked, *(zones.values() if self._cluster.cells[1:] else ())):
                sets |= dict.fromkeys(_prefixes(self.first_step(line)))
            sets |= dict.fromkeys((node,) for node in ranked)
        spare = [sum(max(0, node.room[axis]) for node in self._receivers) for axis in (0, 1)]
        return [self._removal(nodes, spare) for nodes in sets]

    def first_step(self, ranked: Iterable[SimulatedNode]) -> Nodes:
        """As many of the first nodes as one step may remove."""
        taken: list[SimulatedNode] = []
        pods = 0
        for node in ranked:
            pods += len(self._cluster.pods[node])
            most = max(_SMALL_STEP, self._terms.at_once.get(self.of[node].pool, _MOST_PODS))
            if taken and (pods > _MOST_PODS or len(taken) == most):
                break
            taken.append(node)
        return tuple(taken)

    def receivers(self, removed: Sequence[SimulatedNode], *, dear_too: bool = True) -> list[SimulatedNode]:
        """The nodes whose room a trial counts on. More room can only help, so some may be left out."""
        cluster, gone = self._cluster, set(removed)
        pods = [pod for node in removed for pod in cluster.pods[node]]
        if not pods:
            return []
        cpu, memory = (min(pod.size[axis] for pod in pods) for axis in (0, 1))
        allowed = union(map(cluster.compiled.allowed, {pod.profile for pod in pods}))
        roomy = (
            node
            for node in self._receivers
            if node.room[0] >= cpu
            and node.room[1] >= memory
            and node.room[2] > 0
            and node not in gone
            and allowed >> cluster.position[node] & 1
        )
        if len(self._receivers) <= _MOST_RECEIVERS:
            return list(roomy)
        found: list[SimulatedNode] = []
        needed = [_AMPLE * sum(pod.size[axis] for pod in pods) for axis in range(3)]
        for node in roomy:
            if len(found) == _MOST_RECEIVERS or not (
                dear_too or (max(needed) > 0 and node not in self._dear)
            ):
                break
            if min(_shares(node)) >= _GAP:
                found.append(node)
                needed = [amount - room for amount, room in zip(needed, node.room, strict=False)]
        return found

    def _is_dear(self, node: SimulatedNode) -> bool:
        if self.of[node].role is not Role.CANDIDATE:
            return False
        used = 1 - min(_shares(node))
        return self.of[node].price_per_hour * used > _DEAR * self.worth(node) or not self._cluster.pods[node]

    def _removal(self, nodes: Nodes, spare: Sequence[int]) -> Removal:
        price, pods = sum(self.of[node].price_per_hour for node in nodes), self._cluster.pods
        elsewhere = max(
            (spare[axis] - sum(max(0, node.room[axis]) for node in nodes if not node.cordoned))
            / max(1, sum(pod.size[axis] for node in nodes for pod in pods[node]))
            for axis in (0, 1)
        )
        old, needed = [self.of[node] for node in nodes], sum(map(self.worth, nodes)) * max(0, 1 - elsewhere)
        # A commitment's room may hold the pods for nothing.
        return Removal(
            nodes, price, self._ledger.saving(old) - (0 if self._ledger.room_without(old) else needed)
        )


def _prefixes(nodes: Nodes) -> Iterator[Nodes]:
    size = len(nodes)
    while size > 1:
        yield nodes[:size]
        size = min(size - 1, round(size * 0.78))
