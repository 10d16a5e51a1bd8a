"""How nodeadm decodes a NodeConfig, and the kubelet configuration that it writes by itself."""

import base64
import gzip
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from tenon.sandbox.nodes.kubelet import BootFailure
from tenon.sandbox.service import Record

# As for Kubernetes 1.34.
_BASE_CONFIG = {
    "kubeReservedCgroup": "/runtime",
    "systemReservedCgroup": "/system",
    "shutdownGracePeriod": "2m30s",
    "shutdownGracePeriodCriticalPods": "30s",
}
# By path. `*` is each member of a mapping or a list.
_TYPES = {
    dict: "cluster containerd featureGates instance instance/environment/* instance/localStorage kubelet "
    "kubelet/config",
    list: "kubelet/flags instance/localStorage/disabledMounts instance/network/nameservers",
    str: "cluster/name cluster/apiServerEndpoint cluster/certificateAuthority cluster/cidr cluster/id "
    "containerd/config instance/environment/*/* instance/localStorage/strategy kubelet/flags/* "
    "kubelet/maxPodsExpression",
    bool: "cluster/enableOutpost featureGates/*",
}
_KUBELET_TYPES = {str: "kubeReserved/* systemReserved/*", bool: "featureGates/*", int: "maxPods podsPerCore"}


@lru_cache(maxsize=64)
def decode(text: str) -> Record:
    """Not with the C loader, which deep nesting crashes. A fleet's instances share one result."""
    content = text.encode()
    with suppress(ValueError):
        content = base64.b64decode(content.replace(b"\n", b""), validate=True)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise BootFailure(f"nodeadm cannot decompress a NodeConfig: {error}") from error
    config = dict(yaml.safe_load(content))
    if (config.get("apiVersion"), config.get("kind")) != ("node.eks.aws/v1alpha1", "NodeConfig"):
        raise BootFailure("nodeadm knows only the kind NodeConfig of node.eks.aws/v1alpha1")
    _check_types(config.get("spec"), _TYPES)
    return config


def kubelet_config(merged: Record) -> Record:
    """What the kubelet reads, given the NodeConfigs' merged `spec.kubelet.config`."""
    _check_types(merged, _KUBELET_TYPES)
    return _BASE_CONFIG | merged


def _check_types(value: object, types: Mapping[Any, str]) -> None:
    for kind, paths in types.items():
        for path in paths.split():
            if any(type(found) is not kind for found in _values_at(value, path.split("/"))):
                raise BootFailure(f"in the NodeConfig, {path.replace('/', '.')} is of the wrong type")


def _values_at(value: Any, steps: list[str]) -> list[Any]:
    if value is None or not steps:
        return [] if value is None else [value]
    if steps[0] != "*":
        return _values_at(value.get(steps[0]), steps[1:])
    members = value.values() if isinstance(value, dict) else value
    return [found for member in members for found in _values_at(member, steps[1:])]
