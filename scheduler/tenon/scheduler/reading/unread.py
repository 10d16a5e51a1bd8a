"""Whether an object of a kind that Tenon does not know looks as if it makes pods."""

from typing import Any

from tenon.scheduler.reading.objects import Object

# These describe, check or resize the pods of others, or make machines.
_PASSIVE_GROUPS = (
    *("kyverno.io", "gatekeeper.sh", "karpenter.sh", "k8s.aws", "cluster.x-k8s.io", "kueue.x-k8s.io"),
    *("apiextensions.k8s.io", "autoscaling.k8s.io", "apiextensions.crossplane.io", "cert-manager.io"),
)
_PASSIVE_ENDINGS = ("Template", "Policy", "Class", "Runtime", "Instrumentation")
_COUNTS = frozenset({"replicas", "replicaCount", "minReplicas", "instances", "parallelism"})
_TEMPLATES = frozenset({"container", "podTemplate", "podSpec", "jobTemplate"})


def may_make_pods(group: str, found: Object) -> bool:
    spec = found.root.data.get("spec")
    if group.endswith(_PASSIVE_GROUPS) or found.kind.endswith(_PASSIVE_ENDINGS) or not isinstance(spec, dict):
        return False
    if spec.get("replicas") == 0 or spec.get("suspend") is True:
        return False
    if spec.get("image"):
        return True
    waiting: list[Any] = [spec]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            if any(_is_sign(key, member) for key, member in value.items()):
                return True
            waiting += value.values()
    return False


def _is_sign(key: str, value: object) -> bool:
    if isinstance(value, dict):
        return key in _TEMPLATES or (key in ("requests", "limits") and ("cpu" in value or "memory" in value))
    if isinstance(value, list):
        return key in ("containers", "nodeSets") and any(isinstance(item, dict) for item in value)
    return key in _COUNTS and type(value) is int and value > 0
