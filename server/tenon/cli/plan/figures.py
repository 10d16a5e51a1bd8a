"""The numbers and phrases that the table and the page share."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tenon.model import labels
from tenon.model.quantity import CPU, GI, MI, PODS, format_amount, is_bytes, parse_amount
from tenon.model.volume_prices import HOURS_PER_MONTH
from tenon.v1 import scheduler_pb2 as pb

ESTIMATES = "Prices marked ~ are estimates."

_CAUSES = {
    pb.CAUSE_NO_CAPACITY: "no capacity",
    pb.CAUSE_LIMIT_REACHED: "pool limit reached",
    pb.CAUSE_CONFLICT: "conflicts with other pods",
    pb.CAUSE_MISCONFIGURED: "misconfigured",
    pb.CAUSE_BLOCKED: "blocked",
}


class Refusal(NamedTuple):
    pods: list[str]
    cause: str
    reason: str

    @property
    def clauses(self) -> list[str]:
        """One for each pool, and one for the nodes."""
        return self.reason.split(" | ")

    @property
    def who(self) -> str:
        """The first pod of each family of names, so that one workload does not hide another."""
        families: dict[str, list[str]] = {}
        for pod in self.pods:
            families.setdefault(re.sub(r"-[0-9]+$", "", pod), []).append(pod)
        shown = [pods[0] for pods in families.values()][:3]
        more = len(self.pods) - len(shown)
        return ", ".join(shown) + (f" and {more:,} more" if more else "")


class RolloutStage(NamedTuple):
    name: str
    plan: pb.SimulateResponse


def refusals(plan: pb.SimulateResponse) -> list[Refusal]:
    return refusals_of(plan.unschedulable)


def refusals_of(pods: Iterable[pb.UnschedulablePod]) -> list[Refusal]:
    found: dict[str, Refusal] = {}
    for refused in pods:
        found.setdefault(
            refused.reason, Refusal([], _CAUSES.get(refused.cause, ""), refused.reason)
        ).pods.append(refused.pod)
    return list(found.values())


def stages(plan: pb.SimulateResponse) -> list[RolloutStage]:
    if not plan.HasField("rollout"):
        return []
    return [
        RolloutStage("worst case, no old pod gone", plan),
        RolloutStage("at peak surge", plan.rollout.peak),
        RolloutStage("at its end", plan.rollout.end),
    ]


def pace(rollout: pb.Rollout) -> str:
    replicas = counted(rollout.replicas, "replica")
    return f"{replicas}, surge {rollout.max_surge}, unavailable {rollout.max_unavailable}"


def amount(resources: Mapping[str, str], name: str) -> int:
    # Indexing a protobuf map would add the key.
    return parse_amount(name, resources.get(name, "0"))


def utilisation(nodes: Iterable[pb.Node], name: str) -> float:
    pairs = [(amount(node.resources, name), amount(node.allocatable, name)) for node in nodes]
    return sum(used for used, _ in pairs) / max(1, sum(room for _, room in pairs))


def rounded(name: str, value: int) -> str:
    if is_bytes(name) and value >= MI:
        size, unit = (value / GI, "Gi") if value >= GI else (value / MI, "Mi")
        return f"{round(size, 1):g}{unit}"
    return f"{value / 1000:g}" if name == CPU and value >= 1000 else format_amount(name, value)


def size_of(requests: Mapping[str, str]) -> str:
    names = sorted(
        (name for name in requests if name != PODS), key=lambda name: (name not in (CPU, "memory"), name)
    )
    return ", ".join(f"{rounded(name, amount(requests, name))} {name}" for name in names) or "no requests"


def dollars(value: float, is_estimate: bool, places: int = 4) -> str:
    return f"{'~' if is_estimate else ''}${value:,.{places}f}"


def monthly(plan: pb.SimulateResponse) -> str:
    return dollars(plan.price_per_hour * HOURS_PER_MONTH, plan.price_is_estimate, 2)


def volumes(plan: pb.SimulateResponse) -> str:
    """Always an estimate, since EBS's prices are not read from AWS."""
    hourly = plan.volume_price_per_hour
    return f"{dollars(hourly, True)} an hour, {dollars(hourly * HOURS_PER_MONTH, True, 2)} a month"


def gap(plan: pb.SimulateResponse) -> str:
    """How far the plan is from its lower bound. Empty if there is none."""
    if not plan.lower_bound_per_hour:
        return ""
    return f"the plan is {plan.price_per_hour / plan.lower_bound_per_hour - 1:.1%} above it"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capacity(node: pb.Node) -> str:
    """How the node is bought. Its tenancy is named only where it changes the price."""
    return (
        f"{node.capacity_type}, dedicated"
        if node.labels.get(labels.TENANCY) == labels.DEDICATED
        else node.capacity_type
    )
