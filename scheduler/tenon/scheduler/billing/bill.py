"""Splits what the nodes cost by pool, capacity type and namespace, and says how much of it is idle."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import NamedTuple

from tenon.model.commitments.coverage import Coverage, cover
from tenon.model.commitments.kinds import Commitments, Usage
from tenon.model.quantity import CPU, MEMORY, PODS, Resources
from tenon.scheduler.problem import PodTemplate

# The line for what commitments cost beyond the nodes that they cover. No pool can have this name.
UNUSED = "(unused commitments)"
# Shares of a node's price, in cores: 8 GiB cost about as much as one, and an accelerator as much as 16.
_IN_CORES = {
    CPU: 1 / 1000,
    MEMORY: 1 / (8 << 30),
    **dict.fromkeys(("nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"), 16),
}


class BilledNode(NamedTuple):
    name: str
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    # With its part of the commitments that cover it, once `with_commitments` has seen it.
    price_per_hour: float
    price_is_estimate: bool
    allocatable: Resources
    # Those that go down with it, such as DaemonSets', and the others.
    own_pods: Sequence[PodTemplate]
    pods: Sequence[PodTemplate]
    is_priced: bool = True
    # None if no commitment could cover it.
    usage: Usage | None = None
    # The capacity reservation that it runs in, whose price it shares. Else empty.
    reservation: str = ""


@dataclass(slots=True)
class Line:
    per_hour: float = 0
    # The part that no pod requests.
    idle_per_hour: float = 0
    nodes: int = 0


@dataclass(slots=True)
class Bill:
    total: Line = field(default_factory=Line)
    by_pool: dict[str, Line] = field(default_factory=lambda: defaultdict(Line))
    by_capacity_type: dict[str, Line] = field(default_factory=lambda: defaultdict(Line))
    # What the pods request. With the total's idle part, these add up to the total.
    by_namespace: dict[str, Line] = field(default_factory=lambda: defaultdict(Line))
    # What each costs. Its idle part is what no node uses.
    by_commitment: dict[str, Line] = field(default_factory=lambda: defaultdict(Line))


def with_commitments(nodes: Sequence[BilledNode], commitments: Commitments) -> list[BilledNode]:
    """Each at its true price, given the others. Nodes that are alike share their coverage evenly."""
    if not commitments:
        return list(nodes)
    coverage = _coverage(nodes, commitments)

    def price(node: BilledNode) -> float:
        if node.usage:
            return coverage.prices[node.usage]
        return coverage.slot_prices.get(node.reservation, node.price_per_hour)

    return [
        node._replace(price_per_hour=price(node)) if node.usage or node.reservation else node
        for node in nodes
    ]


def true_price(nodes: Sequence[BilledNode], commitments: Commitments) -> float:
    """With the commitments in full."""
    coverage = _coverage(nodes, commitments)
    apart = (node for node in nodes if not node.usage and node.reservation not in coverage.slot_prices)
    return fsum((coverage.per_hour, *(node.price_per_hour for node in apart)))


def _coverage(nodes: Sequence[BilledNode], commitments: Commitments) -> Coverage:
    usages = Counter(node.usage for node in nodes if node.usage)
    return cover(commitments, usages, Counter(node.reservation for node in nodes))


def requested(pods: Sequence[PodTemplate]) -> Resources:
    total = Counter({PODS: len(pods)})
    for pod in pods:
        total.update(pod.requests)
    return Resources(total)


def bill_of(nodes: Sequence[BilledNode], commitments: Commitments) -> Bill:
    bill = Bill()
    for own, unused in _coverage(nodes, commitments).unused:
        bill.by_commitment[own.name].per_hour += own.price_per_hour
        bill.by_commitment[own.name].idle_per_hour += unused
        for line in (bill.total, bill.by_pool[UNUSED], bill.by_capacity_type[UNUSED]) if unused else ():
            line.per_hour += unused
            line.idle_per_hour += unused
    for node in with_commitments(nodes, commitments):
        used = defaultdict[str, float](float)
        for pod in (*node.own_pods, *node.pods):
            used[pod.namespace] += _in_cores(pod.requests)
        whole = max(_in_cores(node.allocatable), sum(used.values()), 1e-9)
        for namespace, cores in used.items():
            bill.by_namespace[namespace].per_hour += node.price_per_hour * cores / whole
            bill.by_namespace[namespace].nodes += 1
        for line in (bill.total, bill.by_pool[node.pool], bill.by_capacity_type[node.capacity_type]):
            line.per_hour += node.price_per_hour
            line.idle_per_hour += node.price_per_hour * (1 - sum(used.values()) / whole)
            line.nodes += 1
    return bill


def _in_cores(amounts: Mapping[str, int]) -> float:
    return sum(amount * _IN_CORES.get(name, 0) for name, amount in amounts.items())
