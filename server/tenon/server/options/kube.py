"""Whether and how to talk to Kubernetes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenon.server.options.base import option

if TYPE_CHECKING:
    from tenon.kube.client import KubeClient


@dataclass(frozen=True)
class KubeOptions:
    PANEL = "Kubernetes"

    kubeconfig: str = option("", "Talk to the current context of this kubeconfig.", metavar="PATH")
    in_cluster: bool = option(False, "Talk to Kubernetes as the pod's ServiceAccount.")

    @property
    def enabled(self) -> bool:
        return bool(self.kubeconfig) or self.in_cluster

    def connect(self) -> "KubeClient | None":
        from tenon.kube.client import KubeClient

        return KubeClient.connect(self.kubeconfig, self.in_cluster) if self.enabled else None
