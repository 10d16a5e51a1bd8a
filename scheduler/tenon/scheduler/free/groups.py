"""An exact plan's nodes, in groups that can each be bought again in another shape."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.cover import Floats
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import one_of_each

# More pods than this are tried on a sample of about this many. A group keeps enough to judge it by.
_WHOLE, _SAMPLE, _LEAST_SAMPLE = 1500, 800, 150


@dataclass(slots=True, eq=False)
class Group:
    """New nodes of one pool that the same offers could replace, or else pods that existing nodes hold."""

    offers: Mask
    nodes: list[SimulatedNode] = field(default_factory=list)
    bindings: list[Binding] = field(default_factory=list)
    # The offers that every tally counts alike, such as one zone's, each with the cost of its nodes.
    cells: dict[Mask, float] = field(default_factory=lambda: defaultdict(float))
    # Some pod must go where others already are, or are bound to be. Else any cell is as likely to be needed.
    has_fixed_cells: bool = False
    # Trials have one in so many of its pods.
    stride: int = 1

    def sizes(self) -> Floats:
        return np.array([binding.pod_class.size for binding in self.bindings], np.float64)

    def least_nodes(self) -> int:
        """As many as keep apart the pods that are apart now."""
        hosts: dict[Tally, set[SimulatedNode]] = defaultdict(set)
        for pod_class, node, _ in self.bindings:
            for rule in pod_class.profile.between_pods:
                if (
                    rule.tally.is_local
                    and not isinstance(rule, Affinity)
                    and rule.tally in pod_class.profile.feeds
                ):
                    hosts[rule.tally].add(node)
        return max(len(self.cells), *map(len, hosts.values()), 1)


def groups_of(compiled: CompiledProblem, state: SimulatedCluster, substitutes: Substitutes) -> list[Group]:
    """Tenants' nodes are in none, since the model cannot tell them apart."""
    offer_table = compiled.offer_table
    groups: dict[tuple[Mask, bool], Group] = {}

    def group_for(offers: Mask, is_new: bool) -> Group:
        return groups.get((offers, is_new)) or groups.setdefault((offers, is_new), Group(offers))

    by_node, by_class = {}, {}
    own = offer_table.available & ~offer_table.shared_by_tenants
    for node in (node for node in state.planned if own >> node.offer & 1):
        offer = offer_table.offers[node.offer]
        # Nodes whose pods use a device are a group apart.
        some_of_each = one_of_each(state.used(node))
        offers = offer_table.holding(some_of_each, offer_table.pools[offer.pool.name] & state.suitable[node])
        group = by_node[node] = group_for(offers & own, True)
        group.nodes.append(node)
        group.cells[substitutes.like(node.offer) & group.offers] += offer.price
    for binding in state.bindings:
        if binding.node.offer >= 0 and binding.node not in by_node:
            continue
        if binding.node not in by_node and binding.pod_class not in by_class:
            offers = offer_table.serving(one_of_each(binding.pod_class.size), binding.suitable & own)
            by_class[binding.pod_class] = group_for(
                offers and offers & offer_table.heaviest_tier(offers), False
            )
        (by_node.get(binding.node) or by_class[binding.pod_class]).bindings.append(binding)
    running = {tally for node in compiled.existing for tally in node.feeds}
    for group in groups.values():
        profiles = {binding.pod_class.profile for binding in group.bindings}
        group.has_fixed_cells = any(
            rule.tally in running or (rule.tally not in profile.feeds and isinstance(rule, Affinity))
            for profile in profiles
            for rule in profile.between_pods
            if not rule.tally.is_local
        )
    return [group for group in groups.values() if group.bindings]


def sample(groups: Sequence[Group]) -> list[tuple[PodClass, int]]:
    """Pods that stand for all, each with the number of its group. Small groups are taken whole."""
    total = sum(len(group.bindings) for group in groups)
    stride = 1 if total <= _WHOLE else -(-total // _SAMPLE)
    pods = []
    for number, group in enumerate(groups):
        members = [binding.pod_class for binding in group.bindings]
        group.stride = max(1, min(stride, len(members) // _LEAST_SAMPLE)) if group.nodes else 1
        if group.stride > 1:
            members = _evenly(members, group.stride)
        pods += [(pod_class, number) for pod_class in members]
    return pods


def _evenly(pods: Iterable[PodClass], stride: int) -> list[PodClass]:
    """Keeps the shares of each kind of rule, and of each size within it."""
    counts = Counter(pods)

    def key(pod_class: PodClass) -> tuple[object, ...]:
        kinds = [(type(rule).__name__, rule.tally.key) for rule in pod_class.profile.between_pods]
        return kinds, pod_class.size

    return [pod_class for pod_class in sorted(counts, key=key) for _ in range(counts[pod_class])][
        stride // 2 :: stride
    ]
