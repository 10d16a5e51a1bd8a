"""What is left of the nodes and pods of a zone that has failed."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from tenon.model.quantity import Resources
from tenon.model.taints import Taint
from tenon.scheduler.problem import ExistingNode
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.pods import Member
from tenon.scheduler.reading.templates import TemplateReader

_UNREACHABLE = Taint("node.kubernetes.io/unreachable")


def unreachable(node: ExistingNode) -> ExistingNode:
    """Still a spread domain and a part of its pool's limits, but with no room, whatever a pod tolerates."""
    return replace(
        node,
        taints=tuple(dict.fromkeys((*node.taints, _UNREACHABLE))),
        allocatable=Resources(),
        capacity=node.capacity or node.allocatable,
    )


def evicted_pods(objects: Objects, templates: TemplateReader, nodes: Collection[str]) -> Iterator[Member]:
    """No kubelet confirms their end, so they stay terminating: they count for affinity, not for spread."""
    for pod in objects.of("Pod").values() if nodes else ():
        node = pod.spec.text("nodeName")
        if node in nodes and pod.status.text("phase") not in ("Succeeded", "Failed"):
            template = templates.bound(pod, pod.spec, pod.metadata.labels("labels"))
            yield Member(pod.key, template, node, terminating=True)
