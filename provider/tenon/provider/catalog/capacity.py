"""What a node of one type and class has, and how much of it is kept from pods."""

from fractions import Fraction
from functools import lru_cache
from math import ceil

from tenon.model.manifests import AmiFamily, NodeClass
from tenon.model.manifests.kubelet import share_of
from tenon.model.manifests.volumes import default_block_devices
from tenon.model.quantity import CPU, GI, MEMORY, MI, PODS, STORAGE, Resources, parse_amount
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.labels import TypeName

_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}
_WINDOWS_PODS = 110
_GRAVITON_RESERVED_MIB = 64
_UNKNOWN_VOLUME = 20 * GI
# Interfaces of all kinds, by the least number of vCPUs that has so many.
_INTERFACE_SLOTS = ((48, 122), (16, 62), (8, 42), (4, 22), (2, 12), (1, 6))


def estimated_memory(hardware: Hardware, overhead: float) -> int:
    """What the kernel leaves of the advertised memory, in bytes."""
    mib = hardware.memory_mib - (_GRAVITON_RESERVED_MIB if hardware.arch == "arm64" else 0)
    return (mib - ceil(mib * overhead)) * MI


def node_capacity(hardware: Hardware, node_class: NodeClass, reserved_enis: int, memory: int) -> Resources:
    # The enclave allocator takes its CPUs offline before the kubelet counts them.
    offline = node_class.enclave_allocator.cpus if node_class.enclave_allocator else 0
    basics = {
        CPU: max(0, hardware.vcpus - offline) * 1000,
        MEMORY: memory,
        PODS: _pods(hardware, node_class, reserved_enis),
        STORAGE: _local_array(hardware, node_class) or _data_volume(node_class),
    }
    others = {
        **_devices(hardware, node_class.family),
        **node_class.hugepage_resources,
        **node_class.extended_resources,
    }
    return Resources(basics | {name: amount for name, amount in others.items() if amount})


def overhead(hardware: Hardware, node_class: NodeClass, capacity: Resources) -> Resources:
    """What the kubelet takes off the capacity: its reservations, eviction thresholds and hugepages."""
    kubelet, family = node_class.kubelet, node_class.family
    # Amazon Linux sizes its reserve by the pods that the interfaces allow, whatever maxPods says.
    by_max_pods = family is AmiFamily.BOTTLEROCKET or family.is_windows
    pods = capacity[PODS] if by_max_pods else _pods_by_interfaces(hardware, 0)
    kept = {CPU: _reserved_cpu(hardware.vcpus), MEMORY: (255 + 11 * pods) * MI, STORAGE: GI}
    for name, quantity in kubelet.kube_reserved.items():
        if name in kept:
            kept[name] = parse_amount(name, quantity)
    for name, quantity in kubelet.system_reserved.items():
        if name in kept:
            kept[name] += parse_amount(name, quantity)
    if kubelet.reserved_cpus:
        kept[CPU] = len(kubelet.reserved_cpus) * 1000
    kept[MEMORY] += _threshold(kubelet.eviction_hard.get("memory.available", "100Mi"), capacity[MEMORY])
    kept[MEMORY] += sum(node_class.hugepage_resources.values())
    kept[STORAGE] += _threshold(kubelet.eviction_hard.get("nodefs.available", "10%"), capacity[STORAGE])
    return Resources(kept)


def uses_raid0(hardware: Hardware, node_class: NodeClass) -> bool:
    """Whether Tenon's user data assembles an array. A Custom class's own has to."""
    return node_class.family is not AmiFamily.CUSTOM and _local_array(hardware, node_class) > 0


def _local_array(hardware: Hardware, node_class: NodeClass) -> int:
    return hardware.disks.nvme_gb * 10**9 if node_class.raid0 and not node_class.family.is_windows else 0


def _data_volume(node_class: NodeClass) -> int:
    devices = node_class.block_devices
    for device in devices:
        if device.root_volume and device.ebs.volume_size:
            return device.ebs.volume_size
    if node_class.family is AmiFamily.CUSTOM:
        return (devices[-1].ebs.volume_size if devices else 0) or _UNKNOWN_VOLUME
    usual = default_block_devices(node_class.family)[-1]
    mapped = next((device for device in devices if device.device_name == usual.device_name), usual)
    return mapped.ebs.volume_size or usual.ebs.volume_size


def _pods(hardware: Hardware, node_class: NodeClass, reserved_enis: int) -> int:
    kubelet = node_class.kubelet
    if kubelet.max_pods is not None:
        pods = kubelet.max_pods
    else:
        pods = _WINDOWS_PODS if node_class.family.is_windows else _pods_by_interfaces(hardware, reserved_enis)
    return min(pods, kubelet.pods_per_core * hardware.vcpus) if kubelet.pods_per_core else pods


def _pods_by_interfaces(hardware: Hardware, reserved_enis: int) -> int:
    """Each interface keeps one address for itself; the CNI's and kube-proxy's pods need none."""
    interfaces = hardware.network.interfaces - reserved_enis
    return interfaces * (hardware.network.addresses_per_interface - 1) + 2 if interfaces > 0 else 0


def _reserved_cpu(vcpus: int) -> int:
    return sum((60, 10, 5, 5)[:vcpus]) + max(0, vcpus - 4) * 5 // 2


@lru_cache(maxsize=64)
def _share(threshold: str) -> Fraction | None:
    return share_of(threshold)


def _threshold(threshold: str, capacity: int) -> int:
    share = _share(threshold)
    if share is None:
        return parse_amount(MEMORY, threshold)
    # To the kubelet, 100% turns the threshold off.
    return 0 if share == 1 else ceil(share * capacity)


def _devices(hardware: Hardware, family: AmiFamily) -> dict[str, int]:
    neuron = [device for device in hardware.accelerators if device.neuron_cores]
    found = {
        "aws.amazon.com/neuron": sum(device.units for device in neuron),
        "aws.amazon.com/neuroncore": sum(device.units * device.neuron_cores for device in neuron),
        "vpc.amazonaws.com/efa": hardware.network.efa_interfaces,
        "vpc.amazonaws.com/pod-eni": _branch_interfaces(hardware),
    }
    for gpu in hardware.gpus:
        if resource := _GPU_RESOURCES.get(gpu.manufacturer):
            found[resource] = found.get(resource, 0) + gpu.units
    if family.is_windows:
        found["vpc.amazonaws.com/PrivateIPv4Address"] = hardware.network.addresses_per_interface - 1
    return found


def _branch_interfaces(hardware: Hardware) -> int:
    """An estimate, since the API does not give the number."""
    name = TypeName.parse(hardware.name)
    if not hardware.is_nitro or hardware.is_burstable or name.category == "hpc":
        return 0
    return max(0, _interface_slots(hardware, name) - hardware.network.interfaces_on_all_cards)


def _interface_slots(hardware: Hardware, name: TypeName) -> int:
    vcpus, is_recent = hardware.vcpus, int(name.generation or 0) >= 6
    if hardware.is_metal:
        return 122
    if name.is_flex and 2 <= vcpus <= 32:
        vcpus //= 2
    elif vcpus == 32 and is_recent and hardware.arch == "amd64":
        return 92
    elif vcpus == 48 and (not is_recent or hardware.arch == "arm64"):
        return 62
    return next(slots for least, slots in _INTERFACE_SLOTS if vcpus >= least)
