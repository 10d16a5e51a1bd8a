"""What the handler's steps share."""

from dataclasses import dataclass

from tenon.controllers.disruption.nodes import NodeWriter
from tenon.controllers.disruption.recorder import Recorder, Step
from tenon.controllers.disruption.threats import Threats, threats_to
from tenon.kube.client import KubeClient
from tenon.kube.nodes import Node, NodeWatcher
from tenon.model.instances import Instance
from tenon.provider.interruptions.ledger import Ledger
from tenon.server.app import App


@dataclass(frozen=True, slots=True)
class Parts:
    app: App
    kube: KubeClient
    nodes: NodeWatcher
    ledger: Ledger
    writer: NodeWriter
    recorder: Recorder

    def instance(self, instance_id: str) -> Instance | None:
        return self.app.cloud.inventory.known(instance_id)

    def node(self, instance: Instance) -> Node | None:
        return self.nodes.of(instance.provider_id)

    def threats(self, instance: Instance) -> Threats:
        return threats_to(instance, self.ledger)

    def record(self, instance: Instance, step: Step, message: str, case: str = "") -> None:
        self.recorder.record(instance, self.node(instance), step, message, case)

    def choice(self, instance: Instance, annotation: str, default: str) -> str:
        pool = self.app.manifests.current.pools.get(instance.node_pool)
        return pool.object_annotations.get(annotation, default) if pool else default
