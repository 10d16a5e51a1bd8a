"""What a node of one type and class has, and how much of it is kept from pods."""

from collections.abc import Mapping
from math import ceil
from typing import Any, NamedTuple

from tenon.model.manifests import AmiFamily, NodeClass
from tenon.model.manifests.kubelet import share_of
from tenon.model.manifests.volumes import default_block_devices
from tenon.model.quantity import CPU, EFA, GI, MEMORY, MI, PODS, STORAGE, Resources, parse_amount
from tenon.provider.catalog.devices import built_in_devices, possible_on
from tenon.provider.catalog.hardware import Hardware

_WINDOWS_PODS = 110
_GRAVITON_RESERVED_MIB = 64
_UNKNOWN_VOLUME = 20 * GI


def estimated_memory(hardware: Hardware, overhead: float) -> int:
    """What the kernel leaves of the advertised memory, in bytes."""
    mib = hardware.memory_mib - (_GRAVITON_RESERVED_MIB if hardware.arch == "arm64" else 0)
    return (mib - ceil(mib * overhead)) * MI


class NodeSizer:
    """Sizes the nodes of one class. It reads the class once, since it is asked about every type."""

    def __init__(self, node_class: NodeClass, reserved_enis: int) -> None:
        self._class, self._kubelet = node_class, node_class.kubelet
        # An EFA-only interface on the default card takes the place of one that would have addresses.
        self._reserved_enis = reserved_enis + sum(
            own.is_efa and not own.network_card_index for own in node_class.network_interfaces
        )
        kubelet, self._is_windows = self._kubelet, node_class.family.is_windows
        # Amazon Linux sizes its reserve by the pods that the interfaces allow, whatever maxPods says.
        self._reserves_by_max_pods = node_class.family is AmiFamily.BOTTLEROCKET or self._is_windows
        # The enclave allocator takes its CPUs offline before the kubelet counts them.
        self._offline_cpus = node_class.enclave_allocator.cpus if node_class.enclave_allocator else 0
        self._volume = _data_volume(node_class)
        # A mapping replaces the image's own volume of that name, and leaves its others.
        devices = (*default_block_devices(node_class.family), *node_class.block_devices)
        self._own_volumes = len({device.device_name for device in devices}) or 1
        self._declared = {**node_class.hugepage_resources, **node_class.extended_resources}
        self._hugepages = sum(node_class.hugepage_resources.values())
        self._kube_reserved = _amounts(kubelet.kube_reserved)
        self._system_reserved = _amounts(kubelet.system_reserved)
        self._reserved_cpus = len(kubelet.reserved_cpus)
        self._memory_threshold = _Threshold.parse(kubelet.eviction_hard.get("memory.available", "100Mi"))
        self._storage_threshold = _Threshold.parse(kubelet.eviction_hard.get("nodefs.available", "10%"))

    def capacity(self, hardware: Hardware, memory: int) -> Resources:
        found = {
            CPU: max(0, hardware.vcpus - self._offline_cpus) * 1000,
            MEMORY: memory,
            PODS: self._pods(hardware),
            STORAGE: _local_array(hardware, self._class) or self._volume,
        }
        devices = built_in_devices(hardware, self._is_windows) | possible_on(hardware, self._declared)
        if self._class.network_interfaces:
            devices[EFA] = self._class.efa_interfaces
        for name, amount in devices.items():
            if amount:
                found[name] = amount
        return Resources(found)

    def overhead(self, hardware: Hardware, capacity: Resources) -> dict[str, int]:
        """What the kubelet takes off the capacity: its reservations, eviction thresholds and hugepages."""
        pods = capacity[PODS] if self._reserves_by_max_pods else _pods_by_interfaces(hardware, 0)
        kept = {CPU: _reserved_cpu(hardware.vcpus), MEMORY: (255 + 11 * pods) * MI, STORAGE: GI}
        kept |= self._kube_reserved
        for name, amount in self._system_reserved.items():
            kept[name] += amount
        if self._reserved_cpus:
            kept[CPU] = self._reserved_cpus * 1000
        kept[MEMORY] += self._memory_threshold.of(capacity[MEMORY]) + self._hugepages
        kept[STORAGE] += self._storage_threshold.of(capacity[STORAGE])
        return kept

    def attachable_volumes(self, hardware: Hardware) -> int:
        limit = hardware.volume_limit
        # The VPC CNI attaches a second interface, to keep addresses warm.
        further_interfaces = max(1, len(self._class.network_interfaces)) if limit.is_shared else 0
        return max(0, limit.attachments - self._own_volumes - further_interfaces)

    def _pods(self, hardware: Hardware) -> int:
        pods, per_core = self._kubelet.max_pods, self._kubelet.pods_per_core
        if pods is None:
            pods = _WINDOWS_PODS if self._is_windows else _pods_by_interfaces(hardware, self._reserved_enis)
        return min(pods, per_core * hardware.vcpus) if per_core else pods


def _amounts(reserved: Mapping[Any, str]) -> dict[str, int]:
    return {name: parse_amount(name, reserved[name]) for name in (CPU, MEMORY, STORAGE) if name in reserved}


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


def _pods_by_interfaces(hardware: Hardware, reserved_enis: int) -> int:
    """Each interface keeps one address for itself; the CNI's and kube-proxy's pods need none."""
    interfaces = hardware.network.interfaces - reserved_enis
    return interfaces * (hardware.network.addresses_per_interface - 1) + 2 if interfaces > 0 else 0


def _reserved_cpu(vcpus: int) -> int:
    return sum((60, 10, 5, 5)[:vcpus]) + max(0, vcpus - 4) * 5 // 2


class _Threshold(NamedTuple):
    """An eviction threshold: an amount, or else a share of the capacity."""

    amount: int
    numerator: int = 0
    denominator: int = 1

    @classmethod
    def parse(cls, text: str) -> "_Threshold":
        if (share := share_of(text)) is None:
            return cls(parse_amount(MEMORY, text))
        # To the kubelet, 100% turns the threshold off.
        return cls(0) if share == 1 else cls(0, share.numerator, share.denominator)

    def of(self, capacity: int) -> int:
        return self.amount or -(-capacity * self.numerator // self.denominator)
