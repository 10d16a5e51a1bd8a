"""The names by which a Node and its instance can be matched, with or without a provider id."""

import re

from tenon.kube.client import Object
from tenon.kube.nodes import Node

_INSTANCE_ID = re.compile(r"i-[0-9a-f]{17}")


def instance_aliases(instance_id: str, private_dns_name: str) -> set[str]:
    """Only the id is unique beyond one VPC."""
    return {instance_id, private_dns_name.partition(".")[0]} - {""}


def node_alias(node: Node) -> str:
    """A Node has only its name, a host name or an instance id, until the cloud controller gets to it."""
    return node.instance_id or node.name.partition(".")[0]


def node_aliases(raw: Object) -> set[str]:
    """Also for a cluster with no cloud controller, whose Nodes have names of their own and never an id."""
    node = Node.from_object(raw)
    if node.instance_id:
        return {node.instance_id}
    addresses = {entry["address"] for entry in raw.get("status", {}).get("addresses") or ()}
    return {
        node_alias(node),
        *_INSTANCE_ID.findall(f"{node.name} {node.provider_id}"),
        *(address.partition(".")[0] for address in addresses),
        # EC2 names a host after its address.
        *(f"ip-{address.replace('.', '-')}" for address in addresses),
    }
