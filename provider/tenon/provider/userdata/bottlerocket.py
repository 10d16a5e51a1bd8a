"""Bottlerocket: TOML settings, Tenon's laid over the class's own."""

import re
import tomllib
from typing import Any

import tomli_w

from tenon.model.cluster import Cluster
from tenon.model.manifests import NodeClass
from tenon.provider.userdata.kubelet_check import check_kubelet
from tenon.provider.userdata.node import (
    DEEP_TOML_KEY,
    TAINTS,
    NodeSetup,
    Unmergeable,
    cluster_dns,
    kubelet_config,
)

_SETTINGS = {
    "maxPods": "max-pods",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
    "evictionHard": "eviction-hard",
    "evictionSoft": "eviction-soft",
    "evictionSoftGracePeriod": "eviction-soft-grace-period",
    "evictionMaxPodGracePeriod": "eviction-max-pod-grace-period",
    "cpuCFSQuota": "cpu-cfs-quota-enforced",
}
# Older releases take these only as text.
_TEXT_SETTINGS = {
    "imageGCHighThresholdPercent": "image-gc-high-threshold-percent",
    "imageGCLowThresholdPercent": "image-gc-low-threshold-percent",
}
_PERCENT = re.compile("[0-9]{1,3}")
_TOO_DEEP = "its TOML tables are nested too deeply"
_DATA_DIRECTORIES = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")


def render(node_class: NodeClass, cluster: Cluster, setup: NodeSetup) -> str:
    document = _read(node_class.user_data)
    _add_settings(_table(document, "settings"), node_class, cluster, setup)
    try:
        return tomli_w.dumps(document)
    except RecursionError:
        raise Unmergeable(_TOO_DEEP) from None


def own_settings(node_class: NodeClass) -> set[str]:
    """The kubelet settings that the class's own user data gives, named as in the kubelet's configuration."""
    kubernetes = kubernetes_settings(node_class.user_data)
    return {key for key, name in (_SETTINGS | {TAINTS: "node-taints"}).items() if kubernetes.get(name)}


def kubernetes_settings(user_data: str) -> dict[str, Any]:
    return _table(_table(_read(user_data), "settings"), "kubernetes")


def _read(user_data: str) -> dict[str, Any]:
    if DEEP_TOML_KEY.search(user_data):
        raise Unmergeable(_TOO_DEEP)
    try:
        return tomllib.loads(user_data.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at (line \d+, column \d+)\)$", str(error))
        where = f" at {place[1]}" if place else ""
        raise Unmergeable(f"Bottlerocket needs TOML, and this is not valid TOML{where}") from None


def _add_settings(
    settings: dict[str, Any], node_class: NodeClass, cluster: Cluster, setup: NodeSetup
) -> None:
    config = kubelet_config(node_class, setup)
    generated = {
        "cluster-name": cluster.name,
        "api-server": cluster.endpoint,
        "cluster-certificate": cluster.ca_bundle,
        "cluster-dns-ip": cluster_dns(node_class, cluster)[0],
        "node-labels": dict(setup.labels),
        **{name: config[key] for key, name in _SETTINGS.items() if key in config},
        **{name: str(config[key]) for key, name in _TEXT_SETTINGS.items() if key in config},
    }
    kubernetes = _table(settings, "kubernetes")
    own = {key: str(kubernetes.get(name)) for key, name in _TEXT_SETTINGS.items()}
    check_kubelet(node_class, {key: int(text) for key, text in own.items() if _PERCENT.fullmatch(text)}, "")
    for name, value in generated.items():
        kubernetes[name] = _table(kubernetes, name) | value if isinstance(value, dict) else value
    if not all(isinstance(value, str) for value in kubernetes["node-labels"].values()):
        raise Unmergeable("each of node-labels must be text, and a key with dots needs quotes")
    taints: dict[str, list[str]] = {}
    for taint in setup.taints:
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    kubernetes["node-taints"] = taints
    if setup.raid0:
        _table(settings, "bootstrap-commands")["000-mount-instance-storage"] = _array_command(node_class)


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    table = parent.setdefault(name, {})
    if not isinstance(table, dict):
        raise Unmergeable(f"{name} must be a TOML table")
    return table


def _array_command(node_class: NodeClass) -> dict[str, Any]:
    alias = node_class.alias
    # From 1.46 on, bind knows by itself which directories to move.
    knows_directories = alias is not None and not alias.is_before(1, 46)
    tool = ["apiclient", "ephemeral-storage"]
    bind = [*tool, "bind", *(() if knows_directories else ("--dirs", *_DATA_DIRECTORIES))]
    return {"commands": [[*tool, "init"], bind], "mode": "always", "essential": True}
