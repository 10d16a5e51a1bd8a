"""Reads a class's own NodeConfig as nodeadm does, and refuses what nodeadm would."""

import base64
import json
import re
import tomllib
import zlib
from contextlib import suppress
from typing import Any

import yaml

from tenon.model.documents import parse_documents
from tenon.model.errors import InvalidInput
from tenon.model.manifests.kubelet_options import JSON_TYPES
from tenon.provider.userdata.mime import NODE_CONFIG
from tenon.provider.userdata.node import DEEP_TOML_KEY, Unmergeable

API_VERSION = "node.eks.aws/v1alpha1"

_LARGEST_UNPACKED = 2**20
_GZIP = b"\x1f\x8b"
# A mapping lists its fields' shapes, or under `str` that of every value. nodeadm skips other fields.
_SHAPE = {
    "metadata": {"name": str, "labels": {str: str}, "annotations": {str: str}},
    "spec": {
        "cluster": {
            **dict.fromkeys(("name", "apiServerEndpoint", "certificateAuthority", "cidr", "id"), str),
            "enableOutpost": bool,
        },
        "containerd": {"config": str, "baseRuntimeSpec": dict},
        "featureGates": {str: bool},
        "instance": {
            "environment": {str: {str: str}},
            "localStorage": {"strategy": str, "mountPath": str, "disabledMounts": [str]},
            "network": {"nameservers": [str], "domains": [str]},
        },
        "kubelet": {"config": dict, "flags": [str], "maxPodsExpression": str},
    },
}
_KINDS = {
    dict: "a mapping",
    list: "a list",
    str: "text; quote a number, and words such as yes and no",
    bool: "true or false, without quotes",
    int: "a whole number, without quotes",
    float: "a number, without quotes",
}
_DIGITS = "[0-9][0-9_]*"
_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "y|Y|yes|Yes|YES|n|N|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": "[-+]?(0x[0-9a-fA-F]+|0b[01]+|0[0-7]*|[1-9][0-9_]{0,30})",
    "float": rf"[-+]?({_DIGITS}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """Tells unquoted numbers and booleans from text as Go's YAML does, where `y` and `1e3` are no text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012
    bool_values = yaml.SafeLoader.bool_values | {"y": True, "n": False}


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(rf"(?:{_pattern})\Z"), None)


def read_spec(body: bytes) -> dict[str, Any]:
    """The spec of the NodeConfig in a MIME part."""
    document = _parsed(_unpacked(body))
    if document.get("apiVersion") != API_VERSION:
        raise Unmergeable(f"its NodeConfig needs apiVersion: {API_VERSION}")
    spec: dict[str, Any] = _checked(document, _SHAPE, "").get("spec", {})
    try:
        _from_base64(spec.get("cluster", {}).get("certificateAuthority", "").encode())
    except ValueError:
        raise _refusal("spec.cluster.certificateAuthority", "base64") from None
    strategy = spec.get("instance", {}).get("localStorage", {}).get("strategy", "")
    if strategy.lower() not in ("", "raid0", "raid10", "mount"):
        raise _refusal("spec.instance.localStorage.strategy", "RAID0, RAID10 or Mount")
    if not _is_toml(spec.get("containerd", {}).get("config", "")):
        raise _refusal("spec.containerd.config", "valid TOML")
    return spec


def typed_kubelet_config(config: dict[str, Any]) -> dict[str, Any]:
    """nodeadm passes this on unread, and the kubelet refuses a value of the wrong type."""
    typed: dict[str, Any] = _checked(config, JSON_TYPES, "spec.kubelet.config")
    return typed


def _from_base64(text: bytes) -> bytes:
    return base64.b64decode(re.sub(b"[\r\n]", b"", text), validate=True)


def _unpacked(body: bytes) -> bytes:
    """nodeadm takes a NodeConfig in base64 too, gzipped or not."""
    with suppress(ValueError):
        body = _from_base64(body)
    if not body.startswith(_GZIP):
        return body
    inflater = zlib.decompressobj(wbits=31)
    with suppress(zlib.error):
        body = inflater.decompress(body, _LARGEST_UNPACKED)
    if not inflater.eof:
        raise Unmergeable("its gzipped NodeConfig is damaged, or unpacks to more than 1 MiB")
    return body


def _parsed(content: bytes) -> dict[str, Any]:
    try:
        # Tenon's own reader comes first, since it bounds nesting and aliases.
        kinds = [document.kind for document in parse_documents(content, "")]
    except InvalidInput as error:
        raise Unmergeable(f"its NodeConfig cannot be read, at line {error.line or 1} of that part") from None
    try:
        document = _first_document(content)
    except (yaml.YAMLError, ValueError, LookupError, RecursionError):
        raise Unmergeable("its NodeConfig cannot be read as nodeadm reads YAML") from None
    if kinds != ["NodeConfig"] or not isinstance(document, dict) or document.get("kind") != "NodeConfig":
        raise Unmergeable(f"nodeadm reads exactly one NodeConfig from each MIME part of type {NODE_CONFIG}")
    return document


def _first_document(content: bytes) -> object:
    with suppress(ValueError):
        return json.loads(content)
    return next(yaml.load_all(content, _Loader), None)


def _checked(value: Any, shape: Any, path: str) -> Any:
    """The value without its nulls, which stand for unset."""
    kind: Any = shape if isinstance(shape, type) else type(shape)
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in ((int, float) if kind is float else (kind,)):
        raise _refusal(path, _KINDS[kind])
    if isinstance(shape, list):
        return [_checked(item, shape[0], f"each of {path}") for item in value if item is not None]
    if not isinstance(shape, dict):
        return value
    members = {key: member for key, member in value.items() if member is not None}
    for key, member in members.items():
        if str in shape:
            # The key is the user's own, and is not quoted.
            members[key] = _checked(member, shape[str], f"each of {path.removeprefix('each of ')}")
        elif key in shape:
            members[key] = _checked(member, shape[key], f"{path}.{key}".lstrip("."))
    return members


def _is_toml(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return not DEEP_TOML_KEY.search(text) and tomllib.loads(text) is not None
    return False


def _refusal(path: str, expected: str) -> Unmergeable:
    return Unmergeable(f"in its NodeConfig, {path} must be {expected}")
