"""What savings are asked, beside the cluster itself, and what they answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tenon.model.commitments.kinds import Commitments, Usage
from tenon.scheduler.plan import Placement, PlannedNode

# Less is not worth its evictions. A share of what the step's old nodes cost.
LEAST_SAVING = 0.05


class Role(Enum):
    # It may be removed, and until then it may take pods.
    CANDIDATE = auto()
    STAYS = auto()
    # It is to be replaced, so its room is not counted on.
    OUTDATED = auto()
    # It is going already. Its pods are placed before any step.
    LEAVING = auto()


class NodeTerms(NamedTuple):
    role: Role = Role.STAYS
    # A step removes nodes of one pool. Empty for the nodes of none.
    pool: str = ""
    # Of the instance alone.
    price_per_hour: float = 0
    # None if no commitment could cover it.
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class Terms:
    # By name. A node that is not here stays.
    nodes: Mapping[str, NodeTerms]
    # By pool, how many nodes its budgets let drain at once. A pool that is not here has no limit.
    at_once: Mapping[str, int] = field(default_factory=dict)
    least_saving: float = LEAST_SAVING
    # The pods are evicted in the order of `order.eviction_rank`. Otherwise any order must work.
    is_ordered: bool = False
    # Those in force, and what draws on them beside the `nodes`.
    commitments: Commitments = ()
    other_usage: tuple[Usage, ...] = ()


class Step(NamedTuple):
    # In the order in which to drain them.
    remove: tuple[str, ...]
    add: tuple[PlannedNode, ...]
    # Of the instances alone, on the true bill. Negative where nodes that must go have dearer replacements.
    saving_per_hour: float
    # Where the pods went in the last trial. kube-scheduler may well choose other nodes.
    moves: tuple[Placement, ...]


class Steps(NamedTuple):
    # Each is valid once those before it have been taken.
    steps: tuple[Step, ...] = ()
    # By node, why it cannot go as it was asked to.
    refused: Mapping[str, str] = {}
