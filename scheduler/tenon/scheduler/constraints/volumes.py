"""Volumes that can be mounted only in some places."""

from dataclasses import dataclass

from tenon.scheduler.constraints.node_affinity import meeting_any, unmet_terms
from tenon.scheduler.problem import Volume
from tenon.scheduler.sites.index import Sites
from tenon.scheduler.sites.masks import Mask


@dataclass(frozen=True, slots=True)
class Mount:
    volume: Volume

    def allowed(self, sites: Sites) -> Mask:
        return meeting_any(sites, self.volume.terms)

    def explain(self, sites: Sites, among: Mask) -> str:
        needs = ", or ".join(unmet_terms(sites, self.volume.terms, among))
        return f"mounts {self.volume.description}, which needs {needs}"
