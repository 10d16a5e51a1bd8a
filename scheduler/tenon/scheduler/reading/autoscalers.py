"""The replicas that HorizontalPodAutoscalers and KEDA's ScaledObjects leave a workload with."""

from typing import NamedTuple

from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects

_PAUSED = "autoscaling.keda.sh/paused"
_PAUSED_AT = "autoscaling.keda.sh/paused-replicas"


class _Range(NamedTuple):
    least: int
    most: int
    # A HorizontalPodAutoscaler does nothing for a workload that was scaled to zero.
    rests_at_zero: bool = False


class Autoscalers:
    def __init__(self, objects: Objects, at_maximum: bool, notes: Notes) -> None:
        self.at_maximum, self._notes = at_maximum, notes
        self._ranges: dict[tuple[str, str], _Range | None] = {}
        for scaler in objects.of("HorizontalPodAutoscaler").values():
            least = scaler.spec.integer("minReplicas", 1)
            if not scaler.spec.has("maxReplicas"):
                raise scaler.spec.error("required", "maxReplicas")
            most = scaler.spec.integer("maxReplicas", least=least)
            self._ranges[_target(scaler)] = _Range(least, most, rests_at_zero=least > 0)
        # These come second, since KEDA makes a HorizontalPodAutoscaler of its own for each.
        for scaler in objects.of("ScaledObject").values():
            self._ranges[_target(scaler)] = _keda_range(scaler)

    def replicas(self, workload: Object, current: int | None, default: int = 1) -> int:
        """`current` is the count that is written or live, if there is one."""
        allowed = self._ranges.get((workload.kind, workload.key))
        if allowed is None:
            return default if current is None else current
        if current == 0 and allowed.rests_at_zero:
            return 0
        if self.at_maximum:
            return allowed.most
        if current is None and not allowed.least:
            self._notes.add(workload.title, "has no pod in the plan, since its autoscaler's minimum is 0")
        return min(max(current or 0, allowed.least), allowed.most)


def _target(scaler: Object) -> tuple[str, str]:
    target = scaler.spec.child("scaleTargetRef")
    return target.text("kind", "Deployment"), f"{scaler.namespace}/{target.required_text('name')}"


def _keda_range(scaler: Object) -> _Range | None:
    annotations = scaler.metadata.child("annotations")
    if annotations.has(_PAUSED_AT):
        return _Range(annotations.integer(_PAUSED_AT), annotations.integer(_PAUSED_AT))
    if annotations.text(_PAUSED) == "true":
        return None
    least = scaler.spec.integer("minReplicaCount")
    return _Range(least, scaler.spec.integer("maxReplicaCount", max(100, least), least=least))
