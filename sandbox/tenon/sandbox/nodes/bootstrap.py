"""Reads user data as each AMI family's bootstrap does. Scripts are searched, never run."""

import email
import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import yaml

from tenon.sandbox.nodes import nodeadm
from tenon.sandbox.nodes.kubelet import BootFailure, KubeletSettings, options, taint
from tenon.sandbox.service import Record

_NODE_CONFIG = "application/node.eks.aws"
_CLUSTER_FIELDS = ("name", "apiServerEndpoint", "certificateAuthority", "cidr")
_BOOTSTRAP_SH = re.compile(r"^[^#\n]*?/etc/eks/bootstrap\.sh[ \t](.*)", re.MULTILINE)
_WINDOWS_CALL = re.compile(r"-EKSClusterName\s.*")
_WINDOWS_FLAGS = re.compile(r"""-KubeletExtraArgs\s+(?:'((?:[^']|'')*)'|"([^"]*)")""")
_BOTTLEROCKET = re.compile(r"^\s*\[?settings[.\]]", re.MULTILINE)
_WINDOWS_PODS = 110
# Millicores reserved for each of the first cores. Every further one gives 2.5.
_CPU_STEPS = (60, 10, 5, 5)


@dataclass(frozen=True, slots=True)
class Boot:
    kubelet: KubeletSettings
    data_device: str  # The volume that holds the kubelet's directory, unless local disks do.
    script: str  # Whatever else the node is told to do, as text.
    raid0: bool = False
    windows: bool = False
    named_by_id: bool = False


def boot(user_data: str, machine: Record) -> Boot:
    """`machine` is a DescribeInstanceTypes record. The user data's form tells the family."""
    try:
        booted = _boot(user_data, machine)
        booted.kubelet.check()
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        raise BootFailure(f"the user data cannot be read: {error}") from error
    return booted


def _boot(user_data: str, machine: Record) -> Boot:
    if user_data.lstrip().startswith("<powershell>"):
        return _windows(user_data, machine)
    parts = _parts(user_data)
    if parts[0][0] == "text/plain" and _BOTTLEROCKET.search(user_data):
        return _bottlerocket(tomllib.loads(user_data).get("settings", {}), machine)
    script = "\n".join(text for kind, text in parts if kind != _NODE_CONFIG)
    if configs := [nodeadm.decode(text) for kind, text in parts if kind == _NODE_CONFIG]:
        return _al2023(configs, script, machine)
    if calls := _BOOTSTRAP_SH.findall(script.replace("\\\n", " ")):
        return _al2(shlex.split(calls[-1], comments=True), script, machine)
    raise BootFailure("the user data holds no bootstrap that the sandbox knows")


def _parts(user_data: str) -> list[tuple[str, str]]:
    """Each part's content type and text."""
    if user_data.lower().startswith(("mime-version:", "content-type:")):
        leaves = [
            part for part in email.message_from_bytes(user_data.encode()).walk() if not part.is_multipart()
        ]
        for part in leaves:
            # nodeadm ignores this header, and tells base64 by the content.
            if part.get_content_type() == _NODE_CONFIG and part["Content-Transfer-Encoding"] == "base64":
                del part["Content-Transfer-Encoding"]
        texts: list[Any] = [part.get_payload(decode=True) for part in leaves]
        return [
            (p.get_content_type(), t.decode(errors="replace")) for p, t in zip(leaves, texts, strict=True)
        ]
    if user_data.startswith("#!"):
        return [("text/x-shellscript", user_data)]
    return [(_NODE_CONFIG if "node.eks.aws/" in user_data else "text/plain", user_data)]


def _al2023(configs: list[Record], script: str, machine: Record) -> Boot:
    spec: Record = {}
    flags: list[str] = []
    for config in configs:
        given = config.get("spec") or {}
        spec = _merged(spec, given)
        flags += given.get("kubelet", {}).get("flags", [])
    if missing := [name for name in _CLUSTER_FIELDS if not spec.get("cluster", {}).get(name)]:
        raise BootFailure(f"the NodeConfig lacks spec.cluster.{missing[0]}")
    kubelet = _default_kubelet(machine, _address_limit(machine))
    kubelet.configure(nodeadm.kubelet_config(spec.get("kubelet", {}).get("config", {})))
    kubelet.apply_flags(shlex.split(" ".join(flags)))
    return Boot(
        kubelet,
        "/dev/xvda",
        script,
        raid0=spec.get("instance", {}).get("localStorage", {}).get("strategy") == "RAID0",
        named_by_id=bool(spec.get("featureGates", {}).get("InstanceIdNodeName")),
    )


def _al2(words: list[str], script: str, machine: Record) -> Boot:
    given = dict(pairwise(words))  # The script takes values after a space only.
    kubelet = _default_kubelet(machine, _address_limit(machine))
    if given.get("--use-max-pods") == "false":
        kubelet.max_pods = 110  # The kubelet's own default.
    kubelet.apply_flags(shlex.split(given.get("--kubelet-extra-args", "")))
    return Boot(kubelet, "/dev/xvda", script, raid0=given.get("--local-disks") == "raid0")


def _bottlerocket(settings: Record, machine: Record) -> Boot:
    given = settings.get("kubernetes", {})
    if missing := [
        name for name in ("cluster-name", "api-server", "cluster-certificate") if not given.get(name)
    ]:
        raise BootFailure(f"the user data lacks settings.kubernetes.{missing[0]}")
    kubelet = _default_kubelet(machine, int(given.get("max-pods", _address_limit(machine))))
    kubelet.labels = dict(given.get("node-labels", {}))
    kubelet.kube_reserved |= given.get("kube-reserved", {})
    kubelet.system_reserved |= given.get("system-reserved", {})
    kubelet.eviction_hard |= given.get("eviction-hard", {})
    kubelet.apply_flags(["--reserved-cpus", given.get("reserved-cpus", "")])
    for end in kubelet.image_gc:
        kubelet.image_gc[end] = int(given.get(f"image-gc-{end}-threshold-percent", kubelet.image_gc[end]))
    for key, values in given.get("node-taints", {}).items():
        kubelet.taints += [
            taint(f"{key}={setting}") for setting in ([values] if isinstance(values, str) else values)
        ]
    commands = [
        " ".join(command)
        for entry in settings.get("bootstrap-commands", {}).values()
        for command in entry.get("commands", ())
    ]
    sysctls = [f"{name}={value}" for name, value in settings.get("kernel", {}).get("sysctl", {}).items()]
    script = "\n".join(commands + sysctls)
    raid0 = "ephemeral-storage init" in script and "ephemeral-storage bind" in script
    return Boot(kubelet, "/dev/xvdb", script, raid0=raid0)


def _windows(user_data: str, machine: Record) -> Boot:
    calls = _WINDOWS_CALL.findall(user_data.replace("`\n", " "))
    if not calls:
        raise BootFailure("the user data never calls Start-EKSBootstrap.ps1")
    extra = _WINDOWS_FLAGS.search(calls[-1])
    flags = shlex.split((extra[1] or "").replace("''", "'") or extra[2] or "") if extra else []
    kubelet = _default_kubelet(machine, int(dict(options(flags)).get("--max-pods", _WINDOWS_PODS)))
    kubelet.apply_flags(flags)
    return Boot(kubelet, "/dev/sda1", "", windows=True)


def _default_kubelet(machine: Record, pods: int) -> KubeletSettings:
    cpus = machine["VCpuInfo"]["DefaultVCpus"]
    millicores = sum(_CPU_STEPS[:cpus]) + max(cpus - len(_CPU_STEPS), 0) * 5 // 2
    return KubeletSettings(
        pods, {"cpu": f"{millicores}m", "memory": f"{255 + 11 * pods}Mi", "ephemeral-storage": "1Gi"}
    )


def _address_limit(machine: Record) -> int:
    """The pods that the VPC's network plugin has addresses for, and two on the host's network."""
    network = machine["NetworkInfo"]
    card = network["NetworkCards"][network["DefaultNetworkCardIndex"]]
    return int(card["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2)


def _merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> Record:
    merged = dict(earlier)
    for key, value in later.items():
        both_maps = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_maps else value
    return merged
