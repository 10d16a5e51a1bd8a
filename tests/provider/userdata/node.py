"""Reads user data as a node would, with none of the code that wrote it."""

import email
import subprocess

import yaml

from tenon.model.cluster import Cluster
from tenon.model.frozen import FrozenMap
from tenon.model.taints import Taint
from tenon.provider.userdata import NodeSetup, render
from tests.support.manifests import make_class
from tests.support.programs import require

CLUSTER = Cluster("prod", "https://eks.invalid", "Q0E=", "10.100.0.0/16", "1.32", "10.100.0.10")
IPV6_CLUSTER = Cluster("prod", "https://eks.invalid", "Q0E=", "fd30:1::/108", "1.32", "fd30:1::a")
LABELS = {"team": "web", "example.com/empty": ""}
TAINTS = (Taint("dedicated", "web"), Taint("dedicated", "", "NoExecute"))
TAINT_TEXTS = {"dedicated=web:NoSchedule", "dedicated:NoExecute"}
KUBELET = {
    "clusterDNS": ["169.254.20.10"],
    "kubeReserved": {"cpu": "200m", "memory": "1Gi"},
    "systemReserved": {"pid": "1000"},
    "evictionHard": {"memory.available": "5%", "nodefs.available": "1Gi"},
    "evictionSoft": {"memory.available": "500Mi"},
    "evictionSoftGracePeriod": {"memory.available": "1m30s"},
    "evictionMaxPodGracePeriod": 0,
    "imageGCHighThresholdPercent": 80,
    "imageGCLowThresholdPercent": 0,
    "cpuCFSQuota": False,
}


def user_data(family, *, cluster=CLUSTER, labels=LABELS, taints=TAINTS, raid0=False, **spec):
    image = (
        {"amiFamily": "Custom"}
        if family == "custom"
        else {"alias": family if "@" in family else f"{family}@latest"}
    )
    return render(make_class(**image, **spec), cluster, NodeSetup(FrozenMap(labels), taints, 29, raid0))


def multipart(*parts, boundary="EDGE"):
    """MIME from (content type and any other headers, body) pairs."""
    bodies = "".join(f"--{boundary}\nContent-Type: {headers}\n\n{body}\n" for headers, body in parts)
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n{bodies}--{boundary}--\n'
    )


def cloud_init_parts(text):
    """cloud-init parses the data as text, then decodes each part to bytes."""
    message = email.message_from_string(text)
    assert message.is_multipart() and not message.defects
    return [(part.get_content_type(), part.get_payload(decode=True)) for part in message.get_payload()]


def nodeadm_spec(text):
    """nodeadm merges its parts in order: mappings by key, flags by appending, and the rest by replacing."""
    merged = {}
    for part in email.message_from_bytes(text.encode()).get_payload():
        if part.get_content_type() == "application/node.eks.aws":
            assert "Content-Transfer-Encoding" not in part
            config = yaml.safe_load(part.get_payload(decode=True))
            assert (config["apiVersion"], config["kind"]) == ("node.eks.aws/v1alpha1", "NodeConfig")
            merged = _merged(merged, config["spec"])
    return merged


def _merged(old, new, key=None):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value, key) for key, value in new.items()}
    return [*(old or ()), *new] if key == "flags" else new


def kubelet_flags(arguments):
    """The last value of each flag; those of --node-labels add up."""
    flags, labels = {}, {}
    for word in arguments.split():
        flag, _, value = word.replace('"', "").partition("=")
        flags[flag] = value
        if flag == "--node-labels":
            labels |= dict(pair.split("=") for pair in value.split(","))
    return flags | {"--node-labels": labels}


def run_scripts(text, folder):
    """Run AL2's scripts in order under bash; return the arguments that a stand-in bootstrap.sh got."""
    require("bash")
    stand_in = folder / "bootstrap.sh"
    stand_in.write_text("#!/bin/bash\nprintf '%s\\0' \"$@\" > arguments\n")
    stand_in.chmod(0o755)
    for index, (content_type, body) in enumerate(cloud_init_parts(text)):
        if content_type == "text/x-shellscript":
            script = folder / f"part-{index}"
            script.write_bytes(body.replace(b"/etc/eks/bootstrap.sh", b"./bootstrap.sh"))
            script.chmod(0o755)
            subprocess.run([script], cwd=folder, check=True, capture_output=True)
    name, *rest = (folder / "arguments").read_bytes().decode().split("\0")[:-1]
    return {"name": name} | dict(zip(rest[::2], rest[1::2], strict=True))
