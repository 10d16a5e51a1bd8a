"""How many more volumes each existing node can attach."""

from collections import defaultdict
from collections.abc import Collection

from tenon.scheduler.problem import attachments
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.pods import Member
from tenon.scheduler.reading.volumes import Storage, ephemeral_claims


def free_attachments(
    objects: Objects, storage: Storage, pods: list[Member], slots: Collection[str]
) -> dict[str, dict[str, int]]:
    """By slot and node. A node whose CSINode gives no count has no limit, and is left out."""
    free: dict[str, dict[str, int]] = {slot: {} for slot in slots}
    for name, node in objects.of("CSINode").items() if slots else ():
        for driver in node.spec.children("drivers"):
            slot, allocatable = attachments(driver.text("name")), driver.child("allocatable")
            if slot in free and allocatable.has("count"):
                free[slot][name] = allocatable.integer("count")
    limited = {name for counts in free.values() for name in counts}
    mounted: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        if pod.node in limited:
            mounted[pod.node].update(pod.claims)
            if written := objects.of("Pod").get(pod.key):
                own = ephemeral_claims(written).values()
                mounted[pod.node].update(f"{written.namespace}/{claim}" for claim in own)
            for slot, amount in pod.template.slots.items():
                if pod.node in free.get(slot, ()):
                    free[slot][pod.node] -= amount
    for name, claims in mounted.items():
        for slot in map(storage.attachment_of, claims):
            if name in free.get(slot, ()):
                free[slot][name] -= 1
    return free
