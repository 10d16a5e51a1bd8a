"""Pairs each Node with its instance, learns its size and labels it."""

from tenon.controllers.nodes.labelling import LABELLED, Labeller
from tenon.controllers.nodes.reservations import relabel_nodes
from tenon.controllers.nodes.sizes import SizeLearner
from tenon.kube.client import KubeClient
from tenon.kube.informer import Informer
from tenon.kube.nodes import Node
from tenon.model import labels
from tenon.model.instances import Instance
from tenon.provider import Cloud


class NewNodes:
    """It is not driven by the watch, since a Node can show before its instance does."""

    def __init__(self, cloud: Cloud, kube: KubeClient, nodes: Informer[Node], labeller: Labeller) -> None:
        self._kube = kube
        self._cloud, self._nodes, self._labeller = cloud, nodes, labeller
        self._learner = SizeLearner(cloud)
        self._paired_at: tuple[int, int] | None = None
        self._unlabelled: list[tuple[Node, Instance]] = []
        self._reserved: list[tuple[Node, Instance]] = []

    def reconcile(self) -> None:
        versions = self._nodes.changes, self._cloud.instances_version
        if versions != self._paired_at:
            pairs = ((node, self._cloud.known(node.instance_id)) for node in self._nodes.cached())
            joined = [
                (node, instance) for node, instance in pairs if instance and not instance.is_terminating
            ]
            self._learner.learn(joined)
            self._unlabelled = [
                (node, instance) for node, instance in joined if LABELLED not in node.annotations
            ]
            self._reserved = [pair for pair in joined if labels.RESERVATION_ID in pair[0].labels]
            self._paired_at = versions
        self._labeller.label(self._unlabelled)
        relabel_nodes(self._kube, self._reserved)
