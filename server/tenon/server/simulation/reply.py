"""A plan as the RPC's response."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import fsum

from tenon.model import labels
from tenon.model.quantity import Resources
from tenon.scheduler.billing.bill import requested
from tenon.scheduler.plan import Plan, PlannedNode
from tenon.scheduler.problem import ExistingNode, PendingPod, PodTemplate, Problem
from tenon.scheduler.reading import Scenario
from tenon.v1 import scheduler_pb2 as pb

_formatted = lru_cache(maxsize=4096)(Resources.formatted)


@dataclass(frozen=True, eq=False, slots=True)
class _Group:
    name: str
    template: PodTemplate


def fill_reply(reply: pb.SimulateResponse, plan: Plan, problem: Problem, scenario: Scenario) -> None:
    reply.price_per_hour = round(plan.price_per_hour, 9)
    reply.lower_bound_per_hour = min(round(plan.lower_bound, 9), reply.price_per_hour)
    reply.volume_price_per_hour = round(fsum(node.volume_price_per_hour for node in plan.nodes), 9)
    reply.price_is_estimate = any(node.price_is_estimate for node in plan.nodes)
    reply.warnings.extend(plan.warnings)
    groups = _groups(problem.pending, scenario.workloads)
    placed: dict[str, Counter[_Group]] = defaultdict(Counter)
    for pod, node_name in plan.placements:
        reply.placements.add(pod=pod, node=node_name)
        placed[node_name][groups[pod]] += 1
    for pod, reason, cause in plan.unschedulable:
        reply.unschedulable.add(pod=pod, reason=reason, cause=f"CAUSE_{cause}")
    for node in plan.nodes:
        fill_new(message := reply.nodes.add(), node)
        _add_groups(message, placed[node.name])
    for existing in problem.nodes:
        if existing.name in placed:
            _fill_existing(message := reply.existing_nodes.add(), existing, placed[existing.name])
            _add_groups(message, placed[existing.name])


def fill_new(message: pb.Node, node: PlannedNode) -> None:
    message.name, message.node_pool, message.instance_type = node.name, node.node_pool, node.instance_type
    message.zone, message.capacity_type = node.zone, node.capacity_type
    message.price_per_hour, message.price_is_estimate = node.price_per_hour, node.price_is_estimate
    message.volume_price_per_hour = round(node.volume_price_per_hour, 9)
    message.labels.update(node.labels)
    message.allocatable.update(_formatted(node.allocatable))
    message.resources.update(_formatted(node.resources))
    message.reserved.update(_formatted(node.daemons))
    for taint in node.taints:
        message.taints.add(key=taint.key, value=taint.value, effect=taint.effect)
    for instance_type, price in node.alternatives:
        message.alternatives.add(instance_type=instance_type, price_per_hour=price)
    for requirement in node.requirements:
        message.requirements.add(
            key=requirement.key,
            operator=requirement.operator,
            values=requirement.values,
            min_values=requirement.min_values,
        )


def _fill_existing(message: pb.Node, node: ExistingNode, placed: Counter[_Group]) -> None:
    message.name, message.zone = node.name, node.labels.get(labels.ZONE, "")
    message.node_pool = node.labels.get(labels.NODE_POOL, "")
    message.instance_type = node.labels.get(labels.INSTANCE_TYPE, "")
    message.capacity_type = node.labels.get(labels.CAPACITY_TYPE, "")
    reserved = requested((*node.pods, *node.terminating))
    message.allocatable.update(_formatted(node.allocatable))
    message.reserved.update(reserved.formatted())
    message.resources.update(
        (reserved + requested([group.template for group in placed.elements()])).formatted()
    )


def _groups(pods: Iterable[PendingPod], workloads: Mapping[str, str]) -> dict[str, _Group]:
    """By pod name. Equal pods without a workload go under the name of the first."""
    known: dict[tuple[str | None, int], _Group] = {}
    found = {}
    for name, template in pods:
        key = workloads.get(name), id(template)
        found[name] = known.get(key) or known.setdefault(key, _Group(key[0] or name, template))
    return found


def _add_groups(message: pb.Node, placed: Counter[_Group]) -> None:
    for group, count in placed.items():
        message.pod_groups.add(name=group.name, count=count).requests.update(
            _formatted(group.template.requests)
        )
