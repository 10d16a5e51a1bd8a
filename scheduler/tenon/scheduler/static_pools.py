"""The nodes that static pools are yet to get. They come whatever the pods need, so pods use them first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import fsum

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.instance_types import Offering
from tenon.model.pools.static import within_limit
from tenon.model.quantity import PODS, Resources
from tenon.model.requirements import Requirement
from tenon.model.taints import Toleration
from tenon.scheduler.constraints.slots import slots_of_new_node
from tenon.scheduler.plan import Plan, PlannedNode
from tenon.scheduler.problem import (
    ExistingNode,
    Options,
    PendingPod,
    PodTemplate,
    PodTerm,
    PoolOffer,
    Problem,
    Rules,
)
from tenon.scheduler.reading.arrivals import runs_on

# The most nodes that Kubernetes supports.
_MOST_NODES = 5000
_STAND_IN = "tenon.sh/static-node"

Solver = Callable[[Problem], Plan]


def lacking_nodes(problem: Problem) -> dict[str, int]:
    """By the name of each static pool that lacks any, how many it will launch."""
    if not (static := [own.pool for own in problem.pools if own.pool.replicas]):
        return {}
    sizes = Counter(node.labels.get(labels.NODE_POOL) for node in problem.nodes)
    counts = (
        within_limit(pool, (pool.replicas or 0) - sizes[pool.name], sizes[pool.name]) for pool in static
    )
    return {pool.name: count for pool, count in zip(static, counts, strict=True) if count}


def with_static_nodes(solver: Solver, problem: Problem, of_pods: Solver | None = None) -> Plan:
    """The plan for the pods, by `of_pods` if that is given, with the static pools' nodes among its own."""
    coming, warnings, lacking = list[PlannedNode](), list[str](), lacking_nodes(problem)
    for name in lacking:
        source = next(own for own in problem.pools if own.pool.name == name)
        plan = solver(_filling(problem, source, min(lacking[name], _MOST_NODES)))
        coming += plan.nodes
        problem = _with_nodes(problem, plan.nodes)
        if short := lacking[name] - len(plan.nodes):
            reasons = (own.reason.partition(" | ")[0].partition(": ")[2] for own in plan.unschedulable)
            why = next(reasons, f"a plan counts at most {_MOST_NODES:,}")
            warnings.append(f"the static NodePool {name} stays {short:,} short of its replicas: {why}")
    plan = (of_pods or solver)(problem)
    if not lacking:
        return plan
    templates, used = dict(problem.pending), defaultdict[str, Resources](Resources)
    for pod, home in plan.placements:
        used[home] += templates[pod].requests + {PODS: 1}
    return replace(
        plan,
        nodes=(*(replace(node, used=used[node.name]) for node in coming), *plan.nodes),
        warnings=(*plan.warnings, *warnings),
        lower_bound=plan.lower_bound + fsum(node.price_per_hour for node in coming),
    )


def _with_nodes(problem: Problem, nodes: Sequence[PlannedNode]) -> Problem:
    """As existing ones, whose slots in capacity reservations no other node can have."""
    taken = Counter(filter(None, (node.labels.get(labels.RESERVATION_ID) for node in nodes)))

    def left(own: Offering) -> Offering:
        if own.count is None or own.count_of not in taken:
            return own
        count = max(0, own.count - taken[own.count_of])
        return replace(own, count=count, available=own.available and count > 0, exhausted=not count)

    def in_stock(source: PoolOffer) -> PoolOffer:
        kinds = (kind.with_offerings(tuple(map(left, kind.offerings))) for kind in source.instance_types)
        return replace(source, instance_types=tuple(kinds))

    return replace(
        problem,
        nodes=(*problem.nodes, *(as_existing(problem, node) for node in nodes)),
        pools=tuple(map(in_stock, problem.pools)) if taken else problem.pools,
    )


def _filling(problem: Problem, source: PoolOffer, count: int) -> Problem:
    """A pod of no size stands for each node, so the solver finds the cheapest that the pool can have."""
    selector = (Requirement.one_of(_STAND_IN, "true"),)
    has_slots = any(own.count is not None for kind in source.instance_types for own in kind.offerings)
    rules = Rules(
        tolerations=(Toleration("", "Exists", "", ""),),
        # One fleet launches them all, and EC2 may well fill it in one zone.
        affinity=() if has_slots else (PodTerm(labels.ZONE, selector, (_STAND_IN,), weight=1),),
        anti_affinity=(PodTerm(labels.HOSTNAME, selector, (_STAND_IN,)),),
    )
    pod = PodTemplate(_STAND_IN, Labels({_STAND_IN: "true"}), Resources(), rules)
    return replace(
        problem,
        pending=tuple(PendingPod(str(number), pod) for number in range(count)),
        pools=(replace(source, pool=replace(source.pool, replicas=None)),),
        # They keep their names, and their share of limits and commitments.
        nodes=tuple(
            replace(node, allocatable=Resources(), pods=(), terminating=()) for node in problem.nodes
        ),
        options=Options(),
        warnings=(),
    )


def as_existing(problem: Problem, node: PlannedNode) -> ExistingNode:
    offered = next(own for own in problem.pools if own.pool.name == node.node_pool)
    kind = next(own for own in offered.instance_types if own.name == node.instance_type)
    bare = ExistingNode(node.name, node.labels, node.allocatable, kind.capacity, node.taints)
    daemons = [own for own in problem.daemon_sets if runs_on(own.template.rules, bare)]
    slots = Resources(slots_of_new_node(problem.slots, kind, daemons))
    return replace(bare, pods=tuple(own.template for own in daemons), slots=slots)
