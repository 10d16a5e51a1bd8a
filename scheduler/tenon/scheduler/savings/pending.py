"""Gives a cluster's pending pods their nodes, so that savings start from a cluster in which all run."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tenon.model.quantity import Resources
from tenon.scheduler.plan import Plan
from tenon.scheduler.problem import ExistingNode, Options, PodTemplate, Problem
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.scheduler.solve import solve
from tenon.scheduler.static_pools import as_existing, lacking_nodes, with_static_nodes


def with_pending_placed(
    occupancy: Occupancy, solver: Callable[[Problem], Plan] = solve
) -> tuple[Occupancy, Plan]:
    """The plan's nodes become existing ones. A pod that can run nowhere is left out of the occupancy."""
    problem, homes = occupancy.problem, occupancy.homes
    if len(homes) == len(problem.pending) and not lacking_nodes(problem):
        return occupancy, Plan((), (), (), (), 0)
    residents = defaultdict(list)
    for name, template in problem.pending:
        if name in homes:
            residents[homes[name]].append(template)
    plan = with_static_nodes(
        solver,
        replace(
            problem,
            pending=tuple(pod for pod in problem.pending if pod.name not in homes),
            nodes=tuple(_with_pods(problem, node, residents[node.name]) for node in problem.nodes),
            options=Options(free_placement=True),
            warnings=(),
        ),
    )
    homes = {**homes, **dict(plan.placements)}
    nodes = (*problem.nodes, *(as_existing(problem, node) for node in plan.nodes))
    placed = replace(problem, nodes=nodes, pending=tuple(pod for pod in problem.pending if pod.name in homes))
    return Occupancy(placed, homes, occupancy.stuck), plan


def _with_pods(problem: Problem, node: ExistingNode, pods: list[PodTemplate]) -> ExistingNode:
    slots = {
        name: max(0, node.slots.get(name, slot.default) - sum(pod.slots[name] for pod in pods))
        for name, slot in problem.slots.items()
    }
    return replace(node, pods=(*node.pods, *pods), slots=Resources(slots))
