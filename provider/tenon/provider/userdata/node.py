"""What a node is to register with, whichever AMI family tells it so."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tenon.model.cluster import Cluster
from tenon.model.frozen import Labels
from tenon.model.manifests import NodeClass
from tenon.model.taints import Taint

TAINTS = "registerWithTaints"
# The kubelet's flag for each setting in its configuration file.
FLAGS = {
    TAINTS: "--register-with-taints",
    "clusterDNS": "--cluster-dns",
    "maxPods": "--max-pods",
    "podsPerCore": "--pods-per-core",
    "kubeReserved": "--kube-reserved",
    "systemReserved": "--system-reserved",
    "evictionHard": "--eviction-hard",
    "evictionSoft": "--eviction-soft",
    "evictionSoftGracePeriod": "--eviction-soft-grace-period",
    "evictionMaxPodGracePeriod": "--eviction-max-pod-grace-period",
    "imageGCHighThresholdPercent": "--image-gc-high-threshold",
    "imageGCLowThresholdPercent": "--image-gc-low-threshold",
    "cpuCFSQuota": "--cpu-cfs-quota",
}
# tomllib's memory grows with the square of a dotted key's length.
DEEP_TOML_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){64}""")


class Unmergeable(Exception):
    """The class's own user data is at fault. The message never quotes it, since it may hold secrets."""


@dataclass(frozen=True, slots=True)
class NodeSetup:
    labels: Labels
    # Startup taints too.
    taints: tuple[Taint, ...]
    max_pods: int
    raid0: bool


def cluster_dns(node_class: NodeClass, cluster: Cluster) -> list[str]:
    return list(node_class.kubelet.cluster_dns or (cluster.dns_ip,))


def kubelet_config(node_class: NodeClass, setup: NodeSetup) -> dict[str, Any]:
    """The class's settings. The pod limit is always stated, so that it is the one that the catalog lists."""
    return node_class.kubelet.config() | {"maxPods": setup.max_pods}


def config_flags(config: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    """The flags that stand for these of the settings."""
    return [f"{FLAGS[key]}={_flag_value(key, config[key])}" for key in keys if key in config]


def label_flags(node_labels: Labels) -> list[str]:
    return [f"--node-labels={_pairs(node_labels, '=')}"] if node_labels else []


def kubelet_arguments(node_class: NodeClass, setup: NodeSetup) -> str:
    """For the bootstrap scripts, which take the DNS address themselves. No value can hold a space."""
    config = kubelet_config(node_class, setup) | ({TAINTS: setup.taints} if setup.taints else {})
    settings = config_flags(config, (key for key in FLAGS if key != "clusterDNS"))
    return " ".join([*label_flags(setup.labels), *settings])


def _flag_value(key: str, value: object) -> str:
    if isinstance(value, dict):
        return _pairs(value, "<" if key in ("evictionHard", "evictionSoft") else "=")
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).lower()


def _pairs(mapping: Mapping[str, str], sign: str) -> str:
    return ",".join(f"{key}{sign}{value}" for key, value in sorted(mapping.items()))
