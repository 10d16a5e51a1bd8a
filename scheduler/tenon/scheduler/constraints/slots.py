"""The things that kube-scheduler counts outside a node's allocatable, as further axes of its room."""

from collections.abc import Mapping, Sequence

from tenon.model.instance_types import InstanceType
from tenon.scheduler.problem import EBS_ATTACHMENTS, UNLIMITED, DaemonSet, Slot


def slots_of_new_node(
    slots: Mapping[str, Slot], instance_type: InstanceType, daemon_sets: Sequence[DaemonSet]
) -> dict[str, int]:
    """What is left of each once the DaemonSets run."""
    found = {}
    for name, slot in slots.items():
        amount = slot.default
        taken = slot.reserved + sum(daemon_set.template.slots[name] for daemon_set in daemon_sets)
        if name == EBS_ATTACHMENTS:
            amount = instance_type.attachable_volumes or UNLIMITED
        elif slot.resources:
            amount = sum(instance_type.allocatable[resource] for resource in slot.resources)
            taken += sum(
                daemon_set.template.requests[resource]
                for daemon_set in daemon_sets
                for resource in slot.resources
            )
        found[name] = max(0, amount - taken)
    return found
