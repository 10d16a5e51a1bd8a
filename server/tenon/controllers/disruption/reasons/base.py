"""What a reason tells the disruption controller."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum, auto
from typing import Protocol

from tenon.controllers.disruption.pods import Pod
from tenon.kube.nodes import Node
from tenon.model.instances import Instance


class Action(IntEnum):
    """What a reason wants done, least urgent first."""

    # Nothing yet. Its times still bound a drain that another reason starts.
    WAIT = auto()
    # Taint and cordon the Node, and leave its pods.
    CORDON = auto()
    # Undo all that a step has done to the Node.
    CALL_OFF = auto()
    # Drain as a part of a step, at the pace that it sets. Unlike any other drain, this can be called off.
    RETIRE = auto()
    # Launch a replacement, and drain once it is Ready.
    REPLACE = auto()
    # Drain now with no replacement, and wait for whatever asks not to be disrupted.
    DELETE = auto()
    # The instance has been lost. Remove any Node that it leaves or registers.
    CLEAN_UP = auto()
    # Drain now, whatever asks not to be disrupted.
    DRAIN = auto()


class Pace(Protocol):
    """What a step lets the drain of one of its nodes do."""

    def may_evict(self, pod: Pod) -> bool: ...

    def may_end(self, node: Node) -> bool:
        """Whether the pods that have left it have found other nodes."""


@dataclass(frozen=True, slots=True)
class Disruption:
    # The value of the Node's taint, such as `spot-interruption`.
    cause: str
    action: Action
    # When the instance is terminated, empty or not.
    deadline: datetime | None = None
    # Grace periods are cut to end before this.
    evict_by: datetime | None = None
    # From then on, the replacement is launched in spite of do-not-disrupt.
    launch_from: datetime | None = None
    # From then on, the node is drained whether or not it has been replaced.
    drain_from: datetime | None = None
    # For DRAIN: launch a replacement beside the drain.
    wants_replacement: bool = False
    # For RETIRE.
    pace: Pace | None = None


class Reason(ABC):
    """A new reason needs only `disruptions`. The other methods are for one that keeps records of its own."""

    @abstractmethod
    def disruptions(self, instance: Instance, node: Node | None) -> Iterable[Disruption]:
        """Answered from memory, since every instance is asked about every few seconds."""

    def scope(self) -> Collection[str] | None:
        """The ids of the only instances that it has anything to say about. None if it may be any."""
        return None

    def subscribe(self, wake: Callable[[str], None]) -> None:
        """Call `wake` with an instance's id on news that cannot wait for the next sweep."""
        return

    def has_news(self, instance: Instance, node: Node | None) -> bool:
        """Whether `observe` has something to do, even though no disruption may follow."""
        return False

    def observe(self, instance: Instance, node: Node | None) -> None:
        """Record what is new. It is called before each step."""
        return

    def finish(self, instance: Instance) -> None:
        """The instance is terminating, and its Node has been removed."""
        return

    def sweep(self) -> None:
        """Drop what is kept about instances that are no longer listed."""
        return

    def avoids_offering_of(self, instance: Instance) -> bool:
        """Whether replacements should stay out of the instance's type and zone."""
        return False
