"""The pods that an autoscaler launches nothing for, whatever the pools allow."""

from tenon.scheduler.cores.detection import Core
from tenon.scheduler.problem import PodTemplate
from tenon.scheduler.reading.devices import FREE_DEVICES

# Cluster Autoscaler's default --expendable-pods-priority-cutoff.
_EXPENDABLE_BELOW = -10


def refusal(core: Core, pod: PodTemplate) -> str:
    """A clause, or else empty."""
    if core is Core.NONE:
        return "no autoscaler runs"
    if core is Core.CLUSTER_AUTOSCALER and pod.priority < _EXPENDABLE_BELOW:
        return f"Cluster Autoscaler by default adds no node for a priority below {_EXPENDABLE_BELOW}"
    if core is Core.KARPENTER and any(term.fields for term in pod.rules.node_affinity):
        return "Karpenter ignores a pod whose node affinity has matchFields"
    if core is Core.KARPENTER and claims_devices(pod):
        return "Karpenter by default ignores a pod that has ResourceClaims"
    return ""


def claims_devices(pod: PodTemplate) -> bool:
    return any(name.startswith(FREE_DEVICES) for name in pod.slots)
