"""Keeps the core from consolidating or rolling the nodes of a shifted zone, of which it knows nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from tenon.controllers.disruption.node_writer import Annotations, NodeWriter
from tenon.controllers.disruption.reasons.base import Disruption, Reason
from tenon.kube.nodes import Node
from tenon.model.disruption.holds import DO_NOT_DISRUPT
from tenon.model.instances import Instance
from tenon.provider import Cloud

# The Node's do-not-disrupt is Tenon's, and goes when the shift does.
SHIFTED = "tenon.sh/zonal-shift"


@dataclass(frozen=True)
class ZonalShiftHold(Reason):
    cloud: Cloud
    writer: NodeWriter

    def disruptions(self, instance: Instance, node: Node | None) -> Iterable[Disruption]:
        return ()

    def has_news(self, instance: Instance, node: Node | None) -> bool:
        return bool(node and self._change(instance, node))

    def observe(self, instance: Instance, node: Node | None) -> None:
        if node and (change := self._change(instance, node)):
            self.writer.annotate(node, change)

    def _change(self, instance: Instance, node: Node) -> Annotations:
        if instance.zone not in self.cloud.zonal_shifts.zones:
            return dict.fromkeys((SHIFTED, DO_NOT_DISRUPT)) if SHIFTED in node.annotations else {}
        # One that is there already is someone else's, or has been written.
        return {} if DO_NOT_DISRUPT in node.annotations else dict.fromkeys((SHIFTED, DO_NOT_DISRUPT), "true")
