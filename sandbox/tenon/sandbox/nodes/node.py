"""The Node that an instance registers."""

import re
from datetime import UTC, datetime

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware
from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.nodes.bootstrap import Boot, boot
from tenon.sandbox.nodes.resources import resources
from tenon.sandbox.service import Record

RUNTIME = "tenon-sandbox://1"  # Tells the sandbox's Nodes from all others.
NOT_READY = "node.kubernetes.io/not-ready"
_WINDOWS_BUILDS = {"2019": "10.0.17763", "2022": "10.0.20348", "2025": "10.0.26100"}


def node_for(instance: Ec2Instance) -> Record:
    """Raises BootFailure where a real instance would never join."""
    machine = hardware.instance_types()[instance.instance_type]
    booted = boot(instance.user_data, machine)
    capacity, allocatable = resources(instance, machine, booted)
    name = instance.id if booted.named_by_id else instance.private_dns_name
    labels = booted.kubelet.labels | _given_labels(instance, booted, name)
    ready = instance.node_fault is None
    unready_taints = [] if ready else [{"key": NOT_READY, "effect": "NoSchedule"}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": instance.provider_id, "taints": booted.kubelet.taints + unready_taints},
        "status": {
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": [
                *(condition(f"{resource}Pressure", "False") for resource in ("Memory", "Disk", "PID")),
                condition("Ready", str(ready)) | {"reason": "KubeletReady" if ready else "KubeletNotReady"},
            ],
            "addresses": [
                {"type": "InternalIP", "address": instance.private_ip},
                {"type": "InternalDNS", "address": instance.private_dns_name},
            ],
            "nodeInfo": {
                "kubeletVersion": f"v{seed.KUBERNETES_VERSION}.0",
                "containerRuntimeVersion": RUNTIME,
                "operatingSystem": labels["kubernetes.io/os"],
                "architecture": labels["kubernetes.io/arch"],
                "osImage": instance.image_name,
            },
        },
    }


def condition(kind: str, status: str) -> Record:
    return {"type": kind, "status": status, "lastTransitionTime": timestamp()}


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _given_labels(instance: Ec2Instance, booted: Boot, name: str) -> dict[str, str]:
    """The labels that the kubelet and the cloud controller add to a Node."""
    system = "windows" if booted.windows else "linux"
    architecture = "arm64" if instance.architecture == "arm64" else "amd64"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": system,
        "kubernetes.io/arch": architecture,
        "beta.kubernetes.io/os": system,
        "beta.kubernetes.io/arch": architecture,
        "node.kubernetes.io/instance-type": instance.instance_type,
        "beta.kubernetes.io/instance-type": instance.instance_type,
        "topology.kubernetes.io/region": seed.REGION,
        "topology.kubernetes.io/zone": instance.zone,
        "failure-domain.beta.kubernetes.io/region": seed.REGION,
        "failure-domain.beta.kubernetes.io/zone": instance.zone,
        "topology.k8s.aws/zone-id": seed.ZONE_IDS[instance.zone],
    }
    if booted.windows and (year := re.search("|".join(_WINDOWS_BUILDS), instance.image_name)):
        labels["node.kubernetes.io/windows-build"] = _WINDOWS_BUILDS[year[0]]
    return labels
