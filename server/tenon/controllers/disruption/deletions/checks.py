"""What must hold before a requested drain touches anything."""

from collections.abc import Callable, Collection

from tenon.controllers.nodes.aliases import instance_aliases, node_aliases
from tenon.kube.cache import ClusterCache
from tenon.kube.client import KubeClient
from tenon.kube.nodes import NODES, Node
from tenon.kube.rights import Need, lacking_verbs
from tenon.model.errors import AccessDenied, NotConfigured
from tenon.model.instances import Instance

DRAIN_NEEDS = (
    Need("cordon and remove Nodes", ("get", "list", "patch", "delete"), "nodes"),
    Need("drain Nodes", ("list",), "pods"),
    Need("drain Nodes", ("create",), "pods/eviction"),
    Need("wait for volumes", ("list",), "volumeattachments.storage.k8s.io"),
)
STEP_NEEDS = (
    *DRAIN_NEEDS,
    Need("see what holds a node", ("watch",), "pods"),
    Need("see what holds a node", ("list", "watch"), "poddisruptionbudgets.policy"),
)


class CannotDrain(NotConfigured):
    reason = "CANNOT_DRAIN"


def check_rights(kube: KubeClient, needs: Collection[Need] = DRAIN_NEEDS) -> None:
    """Asked first, since a drain that is denied halfway leaves its Node cordoned."""
    try:
        lacking = [f"{verb} {need.resource}" for need in needs for verb in lacking_verbs(kube, need)]
    except AccessDenied as error:
        raise CannotDrain(str(error)) from error
    if lacking:
        raise CannotDrain(f"a drain needs the Kubernetes rights to {', '.join(lacking)}")


def nodes_of(
    cluster: ClusterCache, instances: Collection[Instance], is_own_cluster: Callable[[Collection[str]], bool]
) -> dict[str, Node]:
    """The instances' Nodes, by instance id. An instance that is left out surely has none.

    `is_own_cluster` gets the aliases of all the Nodes there are.
    """
    index = cluster.nodes
    cached = {instance.id: index.of(instance.provider_id) for instance in instances}
    nodes = {key: node for key, node in cached.items() if node and index.informer.is_synced}
    if not (missing := [instance for instance in instances if instance.id not in nodes]):
        return nodes
    # A watch can lag, and an instance that is taken to have no Node is ended at once.
    try:
        listed = {
            alias: Node.from_object(raw) for raw in cluster.kube.items(NODES) for alias in node_aliases(raw)
        }
    except AccessDenied as error:
        raise CannotDrain(str(error)) from error
    for instance in missing:
        aliases = instance_aliases(instance.id, instance.private_dns_name) & listed.keys()
        if not aliases:
            if not is_own_cluster(listed.keys()):
                raise CannotDrain(
                    f"{instance.id} has no Node at {cluster.kube.url}, "
                    "and nothing shows that this is its cluster"
                )
            continue
        node = nodes[instance.id] = listed.get(instance.id) or listed[aliases.pop()]
        if node.provider_id != instance.provider_id:
            raise CannotDrain(f"the Node {node.name} seems to be {instance.id}, but lacks its provider id")
    return nodes
