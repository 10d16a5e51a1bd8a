"""The node is in a step. This is how the voluntary reasons reach the state machine."""

from collections.abc import Callable, Collection, Iterator

from tenon.controllers.disruption.node_writer import REPLACEMENT_REQUESTED, STEP, STEP_DRAIN, STEP_TAINT
from tenon.controllers.disruption.reasons.base import Action, Disruption, Reason
from tenon.kube.informer import Informer
from tenon.kube.nodes import Node
from tenon.model.instances import Instance


class _Halt:
    """The pace of a drain whose step has not been looked at since a restart."""

    def may_evict(self, _pod: object) -> bool:
        return False

    def may_end(self, _node: Node) -> bool:
        return False


_CALL_OFF = Disruption("step", Action.CALL_OFF)


def is_in_step(node: Node) -> bool:
    is_tainted = any(taint.key == STEP_TAINT for taint in node.taints)
    return is_tainted or STEP in node.annotations or STEP_DRAIN in node.annotations


class StepReason(Reason):
    """What a step has left on a Node is undone, unless a running step claims the node."""

    def __init__(self, nodes: Informer[Node]) -> None:
        # Nodes by name: those that bear a step's marks, and those whose replacement was asked for.
        self.marked: dict[str, Node] = {}
        self.requested: dict[str, Node] = {}
        # By instance id. None while the node waits for its turn.
        self.claimed: dict[str, Disruption | None] = {}
        # False until the steps of an earlier process have been read back from the Nodes.
        self.has_resumed = False
        self.wake: Callable[[str], None] = lambda _: None
        nodes.subscribe(self._on_node)

    def disruptions(self, instance: Instance, node: Node | None) -> Iterator[Disruption]:
        if not (node and is_in_step(node)):
            return
        if self.has_resumed and instance.id not in self.claimed:
            yield _CALL_OFF
        elif STEP_DRAIN in node.annotations:
            cause = next((taint.value for taint in node.taints if taint.key == STEP_TAINT), "step")
            yield self.claimed.get(instance.id) or Disruption(cause, Action.RETIRE, pace=_Halt())

    def scope(self) -> Collection[str]:
        return [node.instance_id for node in list(self.marked.values())]

    def subscribe(self, wake: Callable[[str], None]) -> None:
        self.wake = wake

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        is_requested = new is not None and REPLACEMENT_REQUESTED in new.annotations
        for nodes, belongs in ((self.marked, new and is_in_step(new)), (self.requested, is_requested)):
            if new and belongs:
                nodes[new.name] = new
            elif old:
                nodes.pop(old.name, None)
