"""Which instance a Node is."""

from collections.abc import Iterator

from tenon.kube.nodes import Node, NodeWatcher
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.records import Record


def instance_id(node: Node) -> str:
    return node.provider_id.rpartition("/")[2] if node.provider_id.startswith("aws://") else ""


def pairs(nodes: NodeWatcher, inventory: Inventory) -> Iterator[tuple[Node, Record]]:
    """The Nodes of Tenon's live instances."""
    for node in nodes.all():
        record = inventory.record(instance_id(node))
        if record and not record.instance.is_terminating:
            yield node, record
