"""A guess at a type's on-demand price, for when no source has real ones.

The coefficients, in US dollars an hour, are a fit to us-east-1's Linux prices. They are good for a
shortlist, not for naming the cheapest type.
"""

from tenon.provider.catalog.hardware import Device, Hardware

_PER_VCPU = {"intel": 0.0398, "aws": 0.0316, "amd": 0.0290}
_PER_WHOLE_AMD_CORE = 0.0443
_PER_GIB = 0.00413
_PER_BURSTABLE_GIB = 0.0094
_PER_SSD_GB = 0.0000913
_PER_HDD_GB = 0.0000107
_PER_DEVICE = {
    "t4g": 0.237,
    "t4": 0.282,
    "l4": 0.491,
    "a10g": 0.806,
    "a100": 1.58,
    "l40s": 1.79,
    "rtx-pro-4500": 2.12,
    "rtx-pro-server-6000": 2.61,
    "v100": 3.01,
    "h100": 4.78,
    "h200": 5.55,
    "b200": 11.9,
    "b300": 14.4,
    "inferentia": 0.00651,
    "inferentia2": 0.353,
    "trainium": 0.85,
}
# A device that is not listed must not look free. This is about the median of those that are.
_PER_DEVICE_GIB = 0.04


def estimate_price(hardware: Hardware) -> float:
    gib = hardware.memory_mib / 1024
    if hardware.is_burstable:
        return gib * _PER_BURSTABLE_GIB
    disks = hardware.disks
    return (
        hardware.vcpus * _vcpu_price(hardware)
        + gib * _PER_GIB
        + (disks.total_gb - disks.hdd_gb) * _PER_SSD_GB
        + disks.hdd_gb * _PER_HDD_GB
        + sum(map(_device_price, (*hardware.gpus, *hardware.accelerators)))
    )


def _vcpu_price(hardware: Hardware) -> float:
    if hardware.cpu_manufacturer == "amd" and hardware.threads_per_core == 1:
        return _PER_WHOLE_AMD_CORE
    return _PER_VCPU.get(hardware.cpu_manufacturer, _PER_VCPU["intel"])


def _device_price(device: Device) -> float:
    if device.name in _PER_DEVICE:
        return _PER_DEVICE[device.name] * (device.units or device.fraction)
    return _PER_DEVICE_GIB * device.memory_mib / 1024 * (device.units or 1)
