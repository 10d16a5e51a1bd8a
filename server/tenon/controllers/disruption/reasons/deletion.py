"""A caller has asked for the instance to be drained and terminated."""

from collections.abc import Collection, Iterator

from tenon.controllers.disruption.node_writer import DELETION_REQUESTED
from tenon.controllers.disruption.reasons.base import Action, Disruption, Reason
from tenon.kube.informer import Informer
from tenon.kube.nodes import Node
from tenon.model.instances import Instance

DELETION = Disruption("deletion", Action.DELETE)


class DeletionReason(Reason):
    """The request is an annotation on the Node, so it outlives the process that took it."""

    def __init__(self, nodes: Informer[Node]) -> None:
        # Instances' ids, by the name of their Node.
        self._requested: dict[str, str] = {}
        nodes.subscribe(self._on_node)

    def disruptions(self, instance: Instance, node: Node | None) -> Iterator[Disruption]:
        if node and DELETION_REQUESTED in node.annotations:
            yield DELETION

    def scope(self) -> Collection[str]:
        return list(self._requested.values())

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new and DELETION_REQUESTED in new.annotations:
            self._requested[new.name] = new.instance_id
        elif old:
            self._requested.pop(old.name, None)
