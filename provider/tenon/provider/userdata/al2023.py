"""Amazon Linux 2023: a NodeConfig for nodeadm, which merges the parts in order so that the last wins."""

import re
from typing import Any, NamedTuple

import yaml

from tenon.model.cluster import Cluster
from tenon.model.manifests import NodeClass
from tenon.model.manifests.kubelet_conflicts import seconds_of
from tenon.provider.userdata import node
from tenon.provider.userdata.kubelet_check import check_kubelet
from tenon.provider.userdata.mime import NODE_CONFIG, Part, read_parts, write_parts
from tenon.provider.userdata.node import FLAGS, TAINTS, NodeSetup, Unmergeable
from tenon.provider.userdata.node_config import API_VERSION, read_spec, typed_kubelet_config

_CGROUPS = {"kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system"}
_CRITICAL_PODS_SECONDS = 30
_SHUTDOWN = {"shutdownGracePeriod": "150s", "shutdownGracePeriodCriticalPods": f"{_CRITICAL_PODS_SECONDS}s"}
_FIRST_MINOR_WITH_SHUTDOWN = 34


class _OwnKubelet(NamedTuple):
    """What the class's own NodeConfigs tell the kubelet."""

    config: dict[str, Any]
    # Its flags' names and values.
    words: list[str]
    # The names of what is set either way.
    settings: set[str]


class _Dumper(yaml.SafeDumper):
    """nodeadm reads more spellings as numbers and booleans than PyYAML does: `y`, `1e3`, `0o7`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_plain = re.fullmatch(r"[A-Za-z][\w./:+=-]+", data, re.ASCII)
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def render(node_class: NodeClass, cluster: Cluster, setup: NodeSetup) -> str:
    parts = read_parts(node_class.user_data)
    spec: dict[str, Any] = {
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.ca_bundle,
            "cidr": cluster.cidr,
        },
        "kubelet": _kubelet(node_class, cluster, setup, parts),
    }
    if setup.raid0:
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    document = {"apiVersion": API_VERSION, "kind": "NodeConfig", "spec": spec}
    text = yaml.dump(document, Dumper=_Dumper, width=2**20)
    return write_parts([*parts, Part(NODE_CONFIG, text.encode())])


def own_settings(node_class: NodeClass) -> set[str]:
    """The kubelet settings that the class's own user data gives, as configuration or as flags."""
    return _read_own_kubelet(read_parts(node_class.user_data)).settings


def _kubelet(node_class: NodeClass, cluster: Cluster, setup: NodeSetup, parts: list[Part]) -> dict[str, Any]:
    own, config = _read_own_kubelet(parts), node.kubelet_config(node_class, setup)
    # Mappings are merged key by key, and whatever else Tenon sets never reaches the kubelet.
    replaced = {TAINTS, "clusterDNS", *(key for key, value in config.items() if not isinstance(value, dict))}
    kept = typed_kubelet_config({key: value for key, value in own.config.items() if key not in replaced})
    cleared = _cleared_defaults(kept | config, own.words)
    scripts = [part.text for part in parts if part.content_type != NODE_CONFIG]
    check_kubelet(node_class, _defaults(cluster) | cleared | kept, " ".join(own.words + scripts))
    config |= cleared | {"clusterDNS": node.cluster_dns(node_class, cluster)}
    # A flag beats the configuration file, so only a later flag is sure to beat a setting of the user's.
    # It also replaces a whole mapping, so it is not used where merging does as well.
    merged = {key for key in FLAGS if isinstance(config.get(key), dict) and FLAGS[key] not in own.words}
    contested = node.config_flags(
        config | {TAINTS: setup.taints}, (key for key in FLAGS if key in own.settings - merged)
    )
    config[TAINTS] = [
        {"key": taint.key, "effect": taint.effect} | ({"value": taint.value} if taint.value else {})
        for taint in setup.taints
    ]
    return {"config": config, "flags": [*node.label_flags(setup.labels), *contested]}


def _defaults(cluster: Cluster) -> dict[str, Any]:
    """What nodeadm tells the kubelet by itself. A cluster of unknown version is taken to be a new one."""
    minor = cluster.kubernetes_version.partition(".")[2]
    has_shutdown = not minor.isdecimal() or int(minor) >= _FIRST_MINOR_WITH_SHUTDOWN
    return {"serverTLSBootstrap": True, **_CGROUPS, **(_SHUTDOWN if has_shutdown else {})}


def _cleared_defaults(config: dict[str, Any], flags: list[str]) -> dict[str, str]:
    """Turns off those of nodeadm's defaults that the kubelet would refuse beside the class's settings."""
    cleared: dict[str, str] = {}
    if config.get("reservedSystemCPUs") or "--reserved-cpus" in flags:
        cleared |= dict.fromkeys(_CGROUPS, "")
    whole = seconds_of(config.get("shutdownGracePeriod"))
    if config.get("shutdownGracePeriodByPodPriority"):
        cleared |= dict.fromkeys(_SHUTDOWN, "0s")
    elif whole is not None and whole < _CRITICAL_PODS_SECONDS:
        cleared["shutdownGracePeriodCriticalPods"] = "0s"
    return {key: value for key, value in cleared.items() if key not in config}


def _read_own_kubelet(parts: list[Part]) -> _OwnKubelet:
    specs = [read_spec(part.body) for part in parts if part.content_type == NODE_CONFIG]
    clusters = [spec.get("cluster", {}) for spec in specs]
    if any(found.get("enableOutpost") for found in clusters) and not any(
        found.get("id") for found in clusters
    ):
        raise Unmergeable("in its NodeConfig, spec.cluster.enableOutpost needs spec.cluster.id")
    kubelets = [spec.get("kubelet", {}) for spec in specs]
    config = {key: value for kubelet in kubelets for key, value in kubelet.get("config", {}).items()}
    words = re.split(r"[\s=]", " ".join(flag for kubelet in kubelets for flag in kubelet.get("flags", ())))
    settings = {key for key, value in config.items() if value}
    settings |= {
        key for key, flag in (FLAGS | {"reservedSystemCPUs": "--reserved-cpus"}).items() if flag in words
    }
    settings |= {"maxPodsExpression" for kubelet in kubelets if kubelet.get("maxPodsExpression")}
    return _OwnKubelet(config, words, settings)
