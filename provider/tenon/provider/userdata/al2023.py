"""Amazon Linux 2023: a NodeConfig for nodeadm, which merges the parts in order so that the last wins."""

import base64
import re
import zlib
from contextlib import suppress
from typing import Any

import yaml

from tenon.model.cluster import Cluster
from tenon.model.documents import parse_documents
from tenon.model.errors import InvalidInput
from tenon.model.manifests import NodeClass
from tenon.provider.userdata import node
from tenon.provider.userdata.mime import NODE_CONFIG, Part, read_parts, write_parts
from tenon.provider.userdata.node import FLAGS, TAINTS, NodeSetup, Unmergeable

_LARGEST_UNPACKED = 2**20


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
        "kubelet": _kubelet(node_class, cluster, setup, _read_own_settings(parts)),
    }
    if setup.raid0:
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    document = {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}
    text = yaml.dump(document, Dumper=_Dumper, width=2**20)
    return write_parts([*parts, Part(NODE_CONFIG, text.encode())])


def own_settings(node_class: NodeClass) -> set[str]:
    """The kubelet settings that the class's own user data gives, as configuration or as flags."""
    return _read_own_settings(read_parts(node_class.user_data))


def _kubelet(node_class: NodeClass, cluster: Cluster, setup: NodeSetup, own: set[str]) -> dict[str, Any]:
    config = node.kubelet_config(node_class, setup) | {"clusterDNS": node.cluster_dns(node_class, cluster)}
    # A flag beats the configuration file, so only a later flag is sure to beat a setting of the user's.
    contested = node.config_flags(config | {TAINTS: setup.taints}, (key for key in FLAGS if key in own))
    config[TAINTS] = [
        {"key": taint.key, "effect": taint.effect} | ({"value": taint.value} if taint.value else {})
        for taint in setup.taints
    ]
    return {"config": config, "flags": [*node.label_flags(setup.labels), *contested]}


def _read_own_settings(parts: list[Part]) -> set[str]:
    found = set()
    for part in parts:
        if part.content_type == NODE_CONFIG:
            kubelet = _member(_member(_node_config(part), "spec", dict), "kubelet", dict)
            found |= {key for key, value in _member(kubelet, "config", dict).items() if value}
            flags = _member(kubelet, "flags", list)
            if not all(isinstance(flag, str) for flag in flags):
                raise Unmergeable("in its NodeConfig, each of flags must be text")
            words = re.split(r"[\s=]", " ".join(flags))
            found |= {key for key, flag in FLAGS.items() if flag in words}
    return found


def _unpacked(body: bytes) -> bytes:
    """nodeadm takes a NodeConfig in base64 too, gzipped or not."""
    with suppress(ValueError):
        body = base64.b64decode(body.replace(b"\n", b""), validate=True)
    with suppress(zlib.error):
        body = zlib.decompressobj(wbits=31).decompress(body, _LARGEST_UNPACKED)
    return body


def _node_config(part: Part) -> dict[str, Any]:
    try:
        documents = parse_documents(_unpacked(part.body), "")
    except InvalidInput as error:
        raise Unmergeable(f"its NodeConfig cannot be read, at line {error.line or 1} of that part") from None
    if [document.kind for document in documents] != ["NodeConfig"]:
        raise Unmergeable(f"nodeadm reads exactly one NodeConfig from each MIME part of type {NODE_CONFIG}")
    if not str(documents[0].data.get("apiVersion")).startswith("node.eks.aws/"):
        raise Unmergeable("its NodeConfig needs apiVersion: node.eks.aws/v1alpha1")
    return documents[0].data


def _member(parent: dict[str, Any], key: str, kind: type) -> Any:
    value = parent.get(key)
    if value is not None and not isinstance(value, kind):
        raise Unmergeable(f"in its NodeConfig, {key} must be a {'list' if kind is list else 'mapping'}")
    return value or kind()
