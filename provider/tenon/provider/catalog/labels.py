"""The labels of an instance type, from what EC2 says of it."""

import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tenon.model import labels
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.manifests import AmiFamily
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.region import Region

_WINDOWS_BUILDS = {
    AmiFamily.WINDOWS_2019: "10.0.17763",
    AmiFamily.WINDOWS_2022: "10.0.20348",
    AmiFamily.WINDOWS_2025: "10.0.26100",
}
_FAMILY = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)")


class TypeName(NamedTuple):
    """The parts of a name such as `m7i-flex.large`. Those that it lacks are empty."""

    family: str
    size: str
    category: str
    generation: str

    @classmethod
    def parse(cls, name: str) -> "TypeName":
        family, size = name.split(".") if name.count(".") == 1 else ("", "")
        match = _FAMILY.match(name)
        return cls(family, size, *(match.groups() if match else ("", "")))

    @property
    def is_flex(self) -> bool:
        return "-flex" in self.family


# There is room for every family under each tenancy, and under none.
@lru_cache(maxsize=3 * len(AmiFamily))
def region_labels(region: Region, family: AmiFamily, region_name: str, tenancy: str) -> Mapping[str, Labels]:
    """The labels of every type, by its name. `tenancy` is empty where offerings have that label."""
    return {
        name: type_labels(hardware, family, region_name, tenancy)
        for name, hardware in region.hardware.items()
    }


def type_labels(hardware: Hardware, family: AmiFamily, region: str, tenancy: str = labels.SHARED) -> Labels:
    """Those that hold in every zone and capacity type."""
    name = TypeName.parse(hardware.name)
    always: dict[str, str | int] = {
        labels.INSTANCE_TYPE: hardware.name,
        labels.ARCH: hardware.arch,
        labels.OS: "windows" if family.is_windows else "linux",
        labels.REGION: region,
        labels.INSTANCE_CPU: hardware.vcpus,
        labels.INSTANCE_MEMORY: hardware.memory_mib,
        labels.CPU_MANUFACTURER: hardware.cpu_manufacturer,
        labels.CPU_CLOCK: hardware.cpu_mhz,
        labels.HYPERVISOR: hardware.hypervisor,
        labels.ENCRYPTION_IN_TRANSIT: hardware.network.encrypts_in_transit,
        labels.FLEX: name.is_flex,
        labels.NESTED_VIRTUALIZATION: hardware.has_nested_virtualization,
        labels.NITRO_ENCLAVES: hardware.has_enclaves,
        labels.NITRO_SANDBOX: hardware.has_enclaves,
    }
    where_known: dict[str, str | int] = {
        labels.TENANCY: tenancy,
        labels.FAMILY: name.family,
        labels.SIZE: name.size,
        labels.CATEGORY: name.category,
        labels.GENERATION: name.generation,
        labels.WINDOWS_BUILD: _WINDOWS_BUILDS.get(family, ""),
        labels.EBS_BANDWIDTH: hardware.ebs_mbps,
        labels.NETWORK_BANDWIDTH: hardware.network.baseline_mbps,
        labels.LOCAL_NVME: hardware.disks.nvme_gb,
    }
    found = always | {key: value for key, value in where_known.items() if value} | _device_labels(hardware)
    return FrozenMap({key: sys.intern(str(value).lower()) for key, value in found.items()})


def _device_labels(hardware: Hardware) -> dict[str, str | int]:
    """One label cannot describe two models, so a type with several gets none."""
    found: dict[str, str | int] = {}
    if len(hardware.gpus) == 1:
        gpu = hardware.gpus[0]
        found[labels.GPU_NAME], found[labels.GPU_MANUFACTURER] = gpu.name, gpu.manufacturer
        found[labels.GPU_COUNT], found[labels.GPU_MEMORY] = gpu.units, gpu.memory_mib
    if len(hardware.accelerators) == 1:
        accelerator = hardware.accelerators[0]
        found[labels.ACCELERATOR_NAME], found[labels.ACCELERATOR_COUNT] = accelerator.name, accelerator.units
        found[labels.ACCELERATOR_MANUFACTURER] = accelerator.manufacturer
    return found
