"""Reads the kubelet settings in a class's own user data that decide a node's size."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenon.model.manifests import AmiFamily, NodeClass
from tenon.provider.userdata import bottlerocket
from tenon.provider.userdata.mime import NODE_CONFIG, read_parts
from tenon.provider.userdata.node import Unmergeable
from tenon.provider.userdata.node_config import read_spec

_BY_FLAG = {
    "max-pods": "maxPods",
    "pods-per-core": "podsPerCore",
    "kube-reserved": "kubeReserved",
    "system-reserved": "systemReserved",
    "eviction-hard": "evictionHard",
    "reserved-cpus": "reservedSystemCPUs",
}
MAPS = ("kubeReserved", "systemReserved", "evictionHard")
_FLAG = re.compile(rf"""(?<![\w-])--({"|".join(_BY_FLAG)})(?:=|[ \t]+)\\?["']?([^\s"'\\]*)""")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)


@dataclass
class OwnSizing:
    """Named as in the kubelet's configuration. No value has been checked."""

    config: dict[str, Any] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)


def read_own_sizing(node_class: NodeClass) -> OwnSizing:
    """Empty for user data that cannot be read, which `render` reports."""
    family, text = node_class.family, node_class.user_data
    readers = {
        AmiFamily.AL2023: [_from_node_configs],
        AmiFamily.BOTTLEROCKET: [_from_toml],
        AmiFamily.CUSTOM: [_from_toml, _from_node_configs, _from_scripts],
    }
    for read in readers.get(family, ()) if text else ():
        try:
            found = read(text)
        except Unmergeable:
            continue
        if found.config or found.flags:
            return found
    return OwnSizing()


def merge(settings: dict[str, Any], later: Mapping[str, Any]) -> None:
    """A later map adds to an earlier one, key by key."""
    for key in _BY_FLAG.values():
        value, earlier = later.get(key), settings.get(key)
        if isinstance(value, dict) and isinstance(earlier, dict):
            settings[key] = earlier | value
        elif value is not None:
            settings[key] = value


def _from_toml(text: str) -> OwnSizing:
    kubernetes = bottlerocket.kubernetes_settings(text)
    # Bottlerocket names these settings as the kubelet names its flags.
    return OwnSizing({key: kubernetes[name] for name, key in _BY_FLAG.items() if name in kubernetes})


def _from_node_configs(text: str) -> OwnSizing:
    specs = [read_spec(part.body) for part in read_parts(text) if part.content_type == NODE_CONFIG]
    kubelets = [spec.get("kubelet", {}) for spec in specs]
    found = OwnSizing(flags=_read_flags(flag for kubelet in kubelets for flag in kubelet.get("flags", ())))
    for kubelet in kubelets:
        merge(found.config, kubelet.get("config", {}))
    return found


def _from_scripts(text: str) -> OwnSizing:
    """The kubelet's flags as a script hands them to the image's bootstrap."""
    scripts = [_COMMENT.sub("", part.text) for part in read_parts(text)]
    calls = [script for script in scripts if re.search("kubelet.?extra.?args", script, re.IGNORECASE)]
    return OwnSizing(flags=_read_flags(calls))


def _read_flags(texts: Iterable[str]) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for name, text in _FLAG.findall(" ".join(texts)):
        key = _BY_FLAG[name]
        if key in MAPS:
            pairs = (
                pair.partition("<" if key == "evictionHard" else "=") for pair in text.split(",") if pair
            )
            merge(flags, {key: {member: amount for member, _, amount in pairs}})
        else:
            flags[key] = (
                int(text) if key != "reservedSystemCPUs" and re.fullmatch("[0-9]{1,9}", text) else text
            )
    return flags
