"""Records requests to drain and terminate, which the disruption controller then carries out."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from tenon.controllers.disruption.deletions.checks import check_rights, nodes_of
from tenon.controllers.disruption.deletions.progress import Progress, progress_of
from tenon.controllers.disruption.node_writer import DELETION_REQUESTED, NodeWriter
from tenon.controllers.disruption.pods import pods_on
from tenon.controllers.disruption.steps import StepRecorder
from tenon.controllers.nodes.own_cluster import OwnCluster
from tenon.kube.cache import ClusterCache
from tenon.kube.client import KubeRefused, rfc3339
from tenon.kube.nodes import Node
from tenon.model.clock import Clock
from tenon.model.errors import NotFound, Unavailable
from tenon.model.instances import Instance, instance_id_of
from tenon.provider import Cloud


@dataclass(frozen=True)
class DeletionRequests:
    cloud: Cloud
    cluster: ClusterCache
    clock: Clock
    own_cluster: OwnCluster
    steps: StepRecorder

    def request(self, provider_ids: Collection[str]) -> list[Progress]:
        """Every check comes before the first change. Repeating a request only reports on it."""
        instances = [self._instance(provider_id) for provider_id in provider_ids]
        staying = [instance for instance in instances if not instance.is_leaving]
        try:
            nodes = nodes_of(self.cluster, staying, self._is_own_cluster)
            self._record([node for node in nodes.values() if DELETION_REQUESTED not in node.annotations])
            return [self._advance(instance, nodes.get(instance.id)) for instance in instances]
        except KubeRefused as error:
            raise Unavailable(str(error)) from error

    def _instance(self, provider_id: str) -> Instance:
        try:
            return self.cloud.known(instance_id_of(provider_id)) or self.cloud.get(provider_id)
        except NotFound as error:
            raise NotFound(str(error), details={"providerId": provider_id}) from None

    def _is_own_cluster(self, aliases: Collection[str]) -> bool:
        if any(map(self.cloud.known, aliases)):
            self.own_cluster.note_own_node()
        return self.own_cluster.is_proven(self.cloud.cluster)

    def _record(self, nodes: Collection[Node]) -> None:
        if nodes:
            check_rights(self.cluster.kube)
        writer, now = NodeWriter(self.cluster.kube), rfc3339(self.clock.now())
        for node in nodes:
            writer.annotate(node, {DELETION_REQUESTED: now})

    def _advance(self, instance: Instance, node: Node | None) -> Progress:
        if node:
            return progress_of(instance, node, pods_on(self.cluster.kube, node), self.steps, self.clock.now())
        if not instance.is_terminating:
            with suppress(NotFound):
                self.cloud.delete(instance.provider_id)
        return Progress(instance.provider_id, True)
