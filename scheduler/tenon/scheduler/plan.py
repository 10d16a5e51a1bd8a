"""What the solver answers."""

from dataclasses import dataclass
from enum import StrEnum
from math import fsum
from typing import NamedTuple

from tenon.model.frozen import Labels
from tenon.model.quantity import Resources
from tenon.model.requirements import Requirement
from tenon.model.taints import Taint


class Alternative(NamedTuple):
    instance_type: str
    price_per_hour: float


@dataclass(frozen=True, slots=True)
class PlannedNode:
    name: str
    node_pool: str
    instance_type: str
    zone: str
    capacity_type: str
    price_per_hour: float
    price_is_estimate: bool
    volume_price_per_hour: float
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Resources
    # What the placed pods request, and what the DaemonSets do. Both include `pods`; neither holds the other.
    used: Resources
    daemons: Resources
    # Other types that could stand in for this one with the whole plan still valid, cheapest first.
    alternatives: tuple[Alternative, ...]
    # With `node_pool` and `resources`, a request for Create that allows this type and its alternatives.
    requirements: tuple[Requirement, ...]

    @property
    def resources(self) -> Resources:
        return self.used + self.daemons


class Placement(NamedTuple):
    pod: str
    node: str


class Cause(StrEnum):
    # EC2 has none of what would serve. The same input may work later.
    NO_CAPACITY = "NO_CAPACITY"
    # A NodePool's limits leave no room.
    LIMIT_REACHED = "LIMIT_REACHED"
    # Spread, affinity or host ports, given where the other pods are.
    CONFLICT = "CONFLICT"
    # The pod and the pools can never meet as they are written.
    MISCONFIGURED = "MISCONFIGURED"
    # The pod waits for something other than a node, such as a claim or a scheduling gate.
    BLOCKED = "BLOCKED"


class Unschedulable(NamedTuple):
    pod: str
    # Equal pods have the identical text, and it never holds the pod's name.
    reason: str
    cause: Cause


@dataclass(frozen=True, slots=True)
class Plan:
    nodes: tuple[PlannedNode, ...]
    # In an order in which kube-scheduler can bind them once all the nodes exist.
    placements: tuple[Placement, ...]
    unschedulable: tuple[Unschedulable, ...]
    warnings: tuple[str, ...]
    # No set of new nodes that holds the placed pods costs less an hour than this.
    lower_bound: float

    @property
    def price_per_hour(self) -> float:
        return fsum(node.price_per_hour for node in self.nodes)
