"""A node's capacity and allocatable, from its hardware and from what its user data sets up."""

import math
import re
from collections import Counter
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.nodes.bootstrap import Boot
from tenon.sandbox.nodes.kubelet import BootFailure
from tenon.sandbox.service import Record

_MI, _GI = 1 << 20, 1 << 30
_STORAGE = "ephemeral-storage"
_SIGNALS = {"memory": "memory.available", _STORAGE: "nodefs.available"}
# What firmware and the kernel keep. Real nodes lose a little less.
_OVERHEAD_SHARE = Decimal("0.075")
_GRAVITON_OVERHEAD_MIB = 64
_IMAGE_VOLUME_GIB = 20

_SMALL_PAGES = re.compile(r"vm\.nr_hugepages\s*=\s*(\d+)")
_PAGES_BY_FILE = re.compile(r"echo\s+['\"]?(\d+)\b.*?(?:/proc/sys/vm|hugepages-(\d+)kB)/nr_hugepages")
_ALLOCATOR = {name: re.compile(rf"{name}:\s*(\d+)") for name in ("cpu_count", "memory_mib")}
_ENCLAVE_PLUGIN = "aws-nitro-enclaves-k8s-dp"
_GPUS = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}


def resources(instance: Ec2Instance, machine: Record, boot: Boot) -> tuple[dict[str, str], dict[str, str]]:
    """Capacity and allocatable, as a Node's status spells them."""
    kubelet = boot.kubelet
    enclave_cpus, enclave_memory = _enclave_allocation(instance, machine, boot.script)
    cpus = machine["VCpuInfo"]["DefaultVCpus"] - enclave_cpus
    pages = _hugepages(boot.script, enclave_memory)
    capacity: dict[str, Decimal | int] = {
        "cpu": cpus,
        "memory": _memory(instance, machine),
        _STORAGE: _storage(instance, machine, boot),
        "pods": min(kubelet.max_pods, kubelet.pods_per_core * cpus or kubelet.max_pods),
        **pages,
        **_devices(instance, machine, boot, enclave_cpus),
    }
    allocatable = dict(capacity)
    for name in ("cpu", "memory", _STORAGE):
        threshold = kubelet.eviction_hard.get(_SIGNALS.get(name, ""), "0")
        held = (kubelet.kube_reserved.get(name, "0"), kubelet.system_reserved.get(name, "0"), threshold)
        left = capacity[name] - sum(_amount(str(amount), capacity[name]) for amount in held)
        if name == "cpu" and kubelet.reserved_cpus:
            left = cpus - kubelet.reserved_cpus
        if left < 0:
            raise BootFailure(f"the kubelet reserves more {name} than the node has")
        allocatable[name] = max(left - sum(pages.values()), 0) if name == "memory" else left
    return _spelled(capacity), _spelled(allocatable)


def _memory(instance: Ec2Instance, machine: Record) -> int:
    mebibytes = machine["MemoryInfo"]["SizeInMiB"] - _GRAVITON_OVERHEAD_MIB * (
        instance.architecture == "arm64"
    )
    return int(mebibytes - math.ceil(mebibytes * _OVERHEAD_SHARE)) * _MI


def _storage(instance: Ec2Instance, machine: Record, boot: Boot) -> int:
    disks = machine.get("InstanceStorageInfo", {})
    if boot.raid0 and disks.get("NvmeSupport", "unsupported") != "unsupported":
        return int(disks["TotalSizeInGB"]) * 10**9
    volumes = {
        mapping.get("DeviceName"): mapping.get("Ebs", {}).get("VolumeSize")
        for mapping in instance.template_data.get("BlockDeviceMappings", ())
    }
    return int(volumes.get(boot.data_device) or (50 if boot.windows else _IMAGE_VOLUME_GIB)) * _GI


def _enclave_allocation(instance: Ec2Instance, machine: Record, script: str) -> tuple[int, int]:
    """The CPUs and bytes that the allocator takes. It fails, taking nothing, where they cannot be had."""
    found = [pattern.findall(script) for pattern in _ALLOCATOR.values()]
    if not (instance.enclaves and all(found) and "nitro-enclaves-allocator" in script):
        return 0, 0
    cpus, mebibytes = (int(values[-1]) for values in found)
    threads = machine["VCpuInfo"].get("DefaultThreadsPerCore", 1)
    # It takes whole cores, and never the first.
    if cpus % threads or cpus > machine["VCpuInfo"]["DefaultVCpus"] - threads:
        return 0, 0
    return (cpus, mebibytes * _MI) if mebibytes * _MI < _memory(instance, machine) else (0, 0)


def _hugepages(script: str, enclave_memory: int) -> dict[str, int]:
    settings = [(count, "") for count in _SMALL_PAGES.findall(script)] + _PAGES_BY_FILE.findall(script)
    counts = {int(size or 2048): int(count) for count, size in settings}
    pages = Counter({kibibytes << 10: count * kibibytes << 10 for kibibytes, count in counts.items()})
    pages[_GI] += enclave_memory - enclave_memory % _GI
    pages[2 * _MI] += enclave_memory % _GI
    return {f"hugepages-{_binary(size)}": total for size, total in pages.items() if total}


def _devices(instance: Ec2Instance, machine: Record, boot: Boot, enclave_cpus: int) -> dict[str, int]:
    """What the usual device plugins would report, had each been installed."""
    devices = Counter[str]()
    labels = boot.kubelet.labels
    for gpu in machine.get("GpuInfo", {}).get("Gpus", ()):
        if name := _GPUS.get(gpu["Manufacturer"]):
            devices[name] += gpu["Count"] or 1  # A share of a GPU shows as one.
    for chip in machine.get("NeuronInfo", {}).get("NeuronDevices", ()):
        devices["aws.amazon.com/neuron"] += chip["Count"]
        devices["aws.amazon.com/neuroncore"] += chip["Count"] * chip["CoreInfo"]["Count"]
    for interface in instance.template_data.get("NetworkInterfaces", ()):
        devices["vpc.amazonaws.com/efa"] += interface.get("InterfaceType", "").startswith("efa")
    if boot.windows:
        devices["vpc.amazonaws.com/PrivateIPv4Address"] = (
            machine["NetworkInfo"]["Ipv4AddressesPerInterface"] - 1
        )
    elif instance.nested_virtualization or machine["BareMetal"]:
        devices["devices.kubevirt.io/kvm"] = 1000
        # A generic plugin has no name of its own, so it takes that of the label which selects its nodes.
        devices.update({key: 100 for key, on in labels.items() if key.endswith("/kvm") and on == "true"})
    if instance.enclaves and labels.get(_ENCLAVE_PLUGIN) == "enabled":
        devices["aws.ec2.nitro/nitro_enclaves"] = 4
        devices["aws.ec2.nitro/nitro_enclaves_cpus"] = enclave_cpus
    return +devices


def _amount(text: str, whole: Decimal | int) -> Decimal | int:
    try:
        if text.endswith("%"):
            # To the kubelet, a threshold of everything means none.
            return math.ceil(whole * (Decimal(text[:-1]) % 100) / 100)
        return Decimal(math.ceil(parse_quantity(text) * 1000)) / 1000
    except (ArithmeticError, ValueError) as error:
        raise BootFailure(f"the kubelet cannot read the quantity {text!r}") from error


def _spelled(amounts: dict[str, Decimal | int]) -> dict[str, str]:
    def spell(name: str, amount: Decimal | int) -> str:
        if name == "cpu":
            return f"{int(amount * 1000)}m"
        return _binary(int(amount)) if name.startswith(("memory", "hugepages-", _STORAGE)) else str(amount)

    return {name: spell(name, amount) for name, amount in amounts.items()}


def _binary(size: int) -> str:
    units = (("Gi", _GI), ("Mi", _MI), ("Ki", 1 << 10), ("", 1))
    return next(f"{size // unit}{suffix}" for suffix, unit in units if not size % unit)
