"""Relabels what ran in a capacity reservation that has ended, and so now runs on demand."""

from collections.abc import Iterable

import structlog

from tenon.kube.client import KubeClient, KubeRefused, is_refusal
from tenon.kube.nodes import NODES, Node
from tenon.model import labels
from tenon.model.instances import Instance

log = structlog.get_logger()


def has_left_reservation(instance: Instance) -> bool:
    return instance.capacity_type == labels.ON_DEMAND and instance.state == "running"


def relabel_on_demand(kube: KubeClient, path: str, uid: str) -> None:
    """`path` is that of a Node or a NodeClaim."""
    changes = {labels.CAPACITY_TYPE: labels.ON_DEMAND, **dict.fromkeys(labels.OF_RESERVATIONS)}
    try:
        kube.call("PATCH", path, {"metadata": {"uid": uid, "labels": changes}})
        log.info("a capacity reservation has ended; relabelled as on-demand", object=path.rpartition("/")[2])
    except KubeRefused as error:
        if not is_refusal(error, 404, 409):
            raise


def relabel_nodes(kube: KubeClient, joined: Iterable[tuple[Node, Instance]]) -> None:
    for node, instance in joined:
        if node.labels.get(labels.CAPACITY_TYPE) == labels.RESERVED and has_left_reservation(instance):
            relabel_on_demand(kube, f"{NODES}/{node.name}", node.uid)
