"""Taints, and the cordon that acts like one."""

from dataclasses import dataclass

from tenon.model.taints import Taint, Toleration
from tenon.scheduler.targets.index import TargetIndex
from tenon.scheduler.targets.masks import Mask, union

_CORDON = Taint("node.kubernetes.io/unschedulable")


@dataclass(frozen=True, slots=True)
class Taints:
    tolerations: tuple[Toleration, ...]
    # False to judge the PreferNoSchedule taints instead.
    hard: bool = True

    def allowed(self, targets: TargetIndex) -> Mask:
        return union(mask for taints, mask in targets.by_taints.items() if not self._untolerated(taints))

    def explain(self, targets: TargetIndex, among: Mask) -> str:
        found = (self._untolerated(taints) for taints, mask in targets.by_taints.items() if mask & among)
        fewest = min(found, key=len)
        return "does not tolerate the taint " + " and ".join(map(str, fewest))

    def _untolerated(self, taints: tuple[Taint, ...]) -> list[Taint]:
        relevant = (taint for taint in taints if taint.is_hard == self.hard)
        return [
            taint
            for taint in relevant
            if not any(toleration.tolerates(taint) for toleration in self.tolerations)
        ]


@dataclass(frozen=True, slots=True)
class Cordon:
    tolerations: tuple[Toleration, ...]

    def allowed(self, targets: TargetIndex) -> Mask:
        tolerated = any(toleration.tolerates(_CORDON) for toleration in self.tolerations)
        return targets.everything if tolerated else targets.everything & ~targets.cordoned

    def explain(self, targets: TargetIndex, among: Mask) -> str:
        return "does not tolerate a cordon"
