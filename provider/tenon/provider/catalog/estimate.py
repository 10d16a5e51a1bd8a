"""A guess at a type's on-demand price, for when no source has real ones.

The coefficients, in US dollars an hour, are a fit to us-east-1's Linux prices. They are good for a
shortlist, not for naming the cheapest type.
"""

from functools import cache

from tenon.provider.catalog.hardware import Device, Hardware
from tenon.provider.catalog.labels import TypeName

# In the sixth generation. A GiB costs a tenth of a vCPU, whoever made the processor.
_PER_VCPU = {"intel": 0.0349, "aws": 0.0280, "amd": 0.0314}
_PER_WHOLE_AMD_CORE = 0.0400
_VCPUS_PER_GIB, _VCPUS_PER_BURSTABLE_GIB = 0.1, 0.3
_PER_LATER_GENERATION, _PER_LATER_GRAVITON = 1.05, 1.08
# Of the categories whose generations are numbered alike, those before the fifth cost more than their heirs.
_NUMBERED_ALIKE, _EARLY_GENERATION = ("c", "m", "r"), 1.2
# By the letters after the generation: a faster network, faster volumes or a faster clock.
_FASTER, _FLEX = 1.45, 0.95
# Storage types get theirs in bulk.
_FOR_STORAGE = ("i", "d")
_PER_SSD_GB, _PER_BULK_SSD_GB = 0.00017, 0.00009
_PER_HDD_GB = 0.0000107
_PER_DEVICE = {
    "t4g": 0.29,
    "t4": 0.33,
    "l4": 0.48,
    "a10g": 0.82,
    "a100": 1.9,
    "l40s": 1.85,
    "rtx-pro-4500": 2.12,
    "rtx-pro-server-6000": 2.4,
    "v100": 3.01,
    "h100": 4.7,
    "h200": 5.5,
    "b200": 11.9,
    "b300": 14.4,
    "inferentia": 0.044,
    "inferentia2": 0.47,
    "trainium": 0.85,
}
# A device that is not listed must not look free. This is about the median of those that are.
_PER_DEVICE_GIB = 0.04


def estimate_price(hardware: Hardware) -> float:
    gib, disks = hardware.memory_mib / 1024, hardware.disks
    if hardware.is_burstable:
        return gib * _VCPUS_PER_BURSTABLE_GIB * _vcpu_price(hardware)
    devices = (*hardware.gpus, *hardware.accelerators)
    factor = 1 if devices else _family_factor(hardware.name, hardware.cpu_manufacturer)
    is_bulk = hardware.name.startswith(_FOR_STORAGE) and not devices
    return (
        (hardware.vcpus + gib * _VCPUS_PER_GIB) * _vcpu_price(hardware) * factor
        + (disks.total_gb - disks.hdd_gb) * (_PER_BULK_SSD_GB if is_bulk else _PER_SSD_GB)
        + disks.hdd_gb * _PER_HDD_GB
        + sum(map(_device_price, devices))
    )


def _vcpu_price(hardware: Hardware) -> float:
    if hardware.cpu_manufacturer == "amd" and hardware.threads_per_core == 1:
        return _PER_WHOLE_AMD_CORE
    return _PER_VCPU.get(hardware.cpu_manufacturer, _PER_VCPU["intel"])


@cache
def _family_factor(instance_type: str, maker: str) -> float:
    name = TypeName.parse(instance_type)
    if not name.generation:
        return 1
    generation, letters = int(name.generation), name.family.rpartition(name.generation)[2].partition("-")[0]
    step = _PER_LATER_GRAVITON if maker == "aws" else _PER_LATER_GENERATION
    factor: float = step ** max(0, generation - 6) * (_FLEX if name.is_flex else 1)
    if name.category in _NUMBERED_ALIKE and generation < 5:
        factor *= _EARLY_GENERATION
    return factor * (
        _FASTER if set(letters) & set("nbz") and not instance_type.startswith(_FOR_STORAGE) else 1
    )


def _device_price(device: Device) -> float:
    if device.name in _PER_DEVICE:
        return _PER_DEVICE[device.name] * (device.units or device.fraction)
    return _PER_DEVICE_GIB * device.memory_mib / 1024 * (device.units or 1)
