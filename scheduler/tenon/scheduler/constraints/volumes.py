"""Volumes that can be mounted only in some places."""

from dataclasses import dataclass

from tenon.scheduler.constraints.node_affinity import meeting_any, unmet_terms
from tenon.scheduler.problem import Volume
from tenon.scheduler.targets.index import TargetIndex
from tenon.scheduler.targets.masks import Mask


@dataclass(frozen=True, slots=True)
class VolumeTopology:
    volume: Volume

    def allowed(self, targets: TargetIndex) -> Mask:
        return meeting_any(targets, self.volume.terms)

    def explain(self, targets: TargetIndex, among: Mask) -> str:
        needs = ", or ".join(unmet_terms(targets, self.volume.terms, among))
        return f"mounts {self.volume.description}, which needs {needs}"
