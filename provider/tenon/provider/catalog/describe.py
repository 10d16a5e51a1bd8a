"""One instance type as one node class sees it."""

from collections.abc import Iterator
from dataclasses import dataclass

from tenon.model import labels
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import AmiFamily, NodeClass
from tenon.model.quantity import CPU, MEMORY, PODS, STORAGE, Resources, format_amount
from tenon.provider.catalog.capacity import estimated_memory, node_capacity, overhead
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.labels import type_labels


@dataclass(frozen=True, slots=True)
class Sizing:
    """The server's settings that bear on every type."""

    region: str
    reserved_enis: int = 0
    # The share of the advertised memory that the hypervisor and the kernel take.
    memory_overhead: float = 0.075
    ipv6: bool = False


def describe(
    hardware: Hardware, node_class: NodeClass, sizing: Sizing, observed_memory: int | None = None
) -> InstanceType:
    """The type without offerings. `observed_memory` is a real Node's memory capacity, in bytes."""
    memory = observed_memory or estimated_memory(hardware, sizing.memory_overhead)
    capacity = node_capacity(hardware, node_class, sizing.reserved_enis, memory)
    kept = overhead(hardware, node_class, capacity)
    found = type_labels(hardware, node_class.family, sizing.region)
    reasons = (
        *_missing_features(hardware, found.get(labels.FAMILY), node_class, sizing),
        *_misfits(hardware, node_class, capacity, kept),
    )
    return InstanceType(hardware.name, found, capacity, capacity - kept, (), reasons[0] if reasons else "")


def _missing_features(
    hardware: Hardware, type_family: str | None, node_class: NodeClass, sizing: Sizing
) -> Iterator[str]:
    if node_class.nested_virtualization_enabled and not hardware.has_nested_virtualization:
        yield "it has no nested virtualization"
    if node_class.enclaves_enabled and not hardware.has_enclaves:
        yield "it has no Nitro Enclaves"
    if node_class.family.is_windows and hardware.arch != "amd64":
        yield f"Windows does not run on {hardware.arch}"
    # The API does not say which version of Arm a processor is.
    if node_class.family is AmiFamily.AL2023 and type_family == "a1":
        yield "AL2023 does not run on the first Graviton"
    if node_class.connection_tracking and hardware.hypervisor != "nitro":
        yield "connectionTracking needs the Nitro hypervisor"
    if node_class.ip_prefix_count and not hardware.is_nitro:
        yield "ipPrefixCount needs a Nitro type"
    if sizing.ipv6 and not hardware.is_nitro:
        yield "an IPv6 cluster needs a Nitro type"


def _misfits(
    hardware: Hardware, node_class: NodeClass, capacity: Resources, kept: Resources
) -> Iterator[str]:
    if allocator := node_class.enclave_allocator:
        if allocator.cpus % hardware.threads_per_core:
            yield f"the enclave allocator must take whole cores, of {hardware.threads_per_core} vCPUs each"
        if allocator.cpus >= hardware.vcpus:
            yield "the enclave allocator would leave it no CPU"
    if max(node_class.kubelet.reserved_cpus, default=0) >= hardware.vcpus:
        yield "kubelet.reservedSystemCPUs names a CPU that it lacks"
    if hardware.arch == "amd64" and (node_class.hugepages.get("64Ki") or node_class.hugepages.get("32Mi")):
        yield "amd64 has hugepages of 2Mi and 1Gi only"
    for name in (CPU, MEMORY, STORAGE):
        if kept[name] >= capacity[name]:
            takers = (
                "hugepages and reservations"
                if name == MEMORY and node_class.hugepage_resources
                else "reservations"
            )
            yield f"{takers} would take all of its {format_amount(name, capacity[name])} of {name}"
    if not capacity[PODS]:
        yield "it would have room for no pods"
