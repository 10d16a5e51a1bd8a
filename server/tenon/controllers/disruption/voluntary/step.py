"""A step as it is kept on its Nodes, which is part of the stored format."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Protocol, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tenon.controllers.disruption.node_writer import STEP
from tenon.kube.nodes import Node
from tenon.model.instances import MOST_INSTANCES, Claim
from tenon.model.manifests import Manifests
from tenon.model.requirements import Requirement
from tenon.scheduler.plan import PlannedNode
from tenon.scheduler.problem import PoolOffer
from tenon.scheduler.reading.occupancy import Occupancy

T = TypeVar("T")


class StepLaunch(BaseModel, frozen=True):
    node_pool: str
    # Empty for nodes that join none, and STATIC_GROUP for a static pool's.
    node_group: str = ""
    requirements: tuple[Requirement, ...] = ()
    # A node has EFA interfaces only if its launch asks for them.
    efa: int = 0
    # What it must hold, if no plan has chosen its types.
    resources: tuple[tuple[str, int], ...] = ()
    count: Annotated[int, Field(ge=1, le=MOST_INSTANCES)] = 1


class StoredStep(BaseModel, frozen=True):
    id: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")]
    cause: str
    node_pool: str
    since: AwareDatetime
    # In the order in which they drain.
    instances: tuple[str, ...]
    launches: tuple[StepLaunch, ...]
    saving_per_hour: float

    @classmethod
    def on(cls, node: Node) -> "StoredStep | None":
        try:
            return cls.model_validate_json(node.annotations.get(STEP, ""))
        except ValidationError:
            return None

    @property
    def named_launches(self) -> dict[str, StepLaunch]:
        """A restart arrives at the same names, so nothing is launched twice."""
        return {f"{self.id}-{number}": launch for number, launch in enumerate(self.launches, 1)}


class Supply(Protocol):
    """Where a step's new nodes come from."""

    def offers(self) -> list[PoolOffer]: ...

    def launch_for(self, node: PlannedNode, most_price: float) -> StepLaunch:
        """Raises NoCapacity if it can no longer be had."""

    def claim(self, name: str, launch: StepLaunch) -> tuple[Claim, Manifests]: ...


class Sources(NamedTuple):
    # For members of node groups, and for any other node.
    groups: Supply
    pools: Supply


class Planning(Protocol):
    def __call__(self, question: Callable[[Occupancy], T], offers: list[PoolOffer]) -> T:
        """Reads the cluster as it is now, and asks the question of it. This can take many seconds."""
