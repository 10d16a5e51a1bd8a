"""The two DaemonSets that EKS installs in every cluster, for input that says nothing of its nodes."""

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.quantity import CPU, Resources
from tenon.model.taints import Toleration
from tenon.scheduler.problem import DaemonSet, HostPort, PodTemplate, Rules

ASSUMED = (
    "the input has no DaemonSet and no Node, so each new Linux node is charged with EKS's aws-node and "
    "kube-proxy (2 pods, 150m cpu); give your own DaemonSets, or --no-assume-daemons"
)


def _daemon(name: str, millicores: int, *ports: int) -> DaemonSet:
    rules = Rules(
        node_selector=Labels({labels.OS: "linux"}),
        tolerations=(Toleration(operator="Exists"),),
        host_ports=tuple(map(HostPort, ports)),
    )
    template = PodTemplate("kube-system", Labels({"k8s-app": name}), Resources({CPU: millicores}), rules)
    return DaemonSet(f"kube-system/{name}", template)


# aws-node has two containers of 25m. Both pods use the host's network, so its metrics port is the host's.
EKS_DAEMONS = (_daemon("aws-node", 50, 61678), _daemon("kube-proxy", 100))
