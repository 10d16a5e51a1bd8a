"""The nodes that exist."""

from tenon.model.taints import NO_EXECUTE, Taint
from tenon.scheduler.problem import ExistingNode
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.requests import whole_units
from tenon.scheduler.reading.rules import EFFECTS

# The API server gives every pod a toleration for these. Their NoSchedule twins are what keeps pods away.
_ALWAYS_TOLERATED = {
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    ("node.kubernetes.io/unreachable", NO_EXECUTE),
}


def read_node(node: Object, notes: Notes) -> ExistingNode:
    """The node without its pods."""
    capacity = node.status.quantities("capacity")
    allocatable = node.status.quantities("allocatable") or capacity
    if not allocatable.get("pods"):
        notes.add(node.title, "status.allocatable has no room for pods, so none is placed there")
    taints = map(_taint, node.spec.children("taints"))
    return ExistingNode(
        name=node.name,
        labels=node.metadata.labels("labels"),
        allocatable=whole_units(allocatable),
        capacity=whole_units(capacity),
        taints=tuple(taint for taint in taints if (taint.key, taint.effect) not in _ALWAYS_TOLERATED),
        cordoned=node.spec.flag("unschedulable"),
    )


def read_nodes(objects: Objects, notes: Notes) -> list[ExistingNode]:
    return [read_node(node, notes) for _, node in sorted(objects.of("Node").items())]


def _taint(fields: Fields) -> Taint:
    return Taint(fields.required_text("key"), fields.text("value"), fields.choice("effect", EFFECTS))
