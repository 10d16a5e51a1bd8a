"""What the instance types of one group have in common.

Cluster Autoscaler takes any real node of a group for a sample of the next, so all of a group's types must
look alike to a pod. A shape follows from its type's hardware and overlays, whatever else the catalog
holds.
"""

import hashlib
import json
import re
from functools import lru_cache
from typing import NamedTuple

from tenon.model.quantity import Resources
from tenon.provider import Hardware, TypeName

_LONGEST_MODEL = 16
# Parts of a name, which as a label value has 63 characters at most.
DEDICATED_MARK, EFA_MARK = "ded", "efa"


class Shape(NamedTuple):
    arch: str
    vcpus: int
    memory_mib: int
    # What the network interfaces allow. It also sizes the kubelet's reserve, whatever maxPods says.
    pods: int
    nested: bool
    enclaves: bool
    flex: bool
    burstable: bool
    metal: bool
    # The GPUs or accelerators: `a10g.22` is the model with 22 GiB each.
    model: str
    devices: int
    # Zero unless the class makes the local disks its ephemeral storage.
    array_gb: int
    # A digest of the capacity that NodeOverlays set. Empty if they set none.
    overlaid: str = ""
    # The name of its one type, in a group that is made for the pods that select it.
    pinned: str = ""
    # In such a group: what its pods ask for that the pool's other groups lack.
    dedicated: bool = False
    efa: bool = False

    @classmethod
    @lru_cache(maxsize=8192)  # Every type, twice over.
    def of(cls, hardware: Hardware, raid0: bool) -> "Shape":
        network, devices = hardware.network, (*hardware.gpus, *hardware.accelerators)
        names = re.sub(r"[^a-z0-9]", "", "".join(device.name for device in devices))[:_LONGEST_MODEL]
        device_gib = sum(device.memory_mib for device in devices) // 1024
        return cls(
            arch=hardware.arch,
            vcpus=hardware.vcpus,
            memory_mib=hardware.memory_mib,
            pods=network.interfaces * (network.addresses_per_interface - 1) + 2,
            nested=hardware.has_nested_virtualization,
            enclaves=hardware.has_enclaves,
            flex=TypeName.parse(hardware.name).is_flex,
            burstable=hardware.is_burstable,
            metal=hardware.is_metal,
            model=f"{names}.{device_gib}" if devices else "",
            devices=sum(device.units for device in devices),
            array_gb=hardware.disks.nvme_gb if raid0 else 0,
        )

    def with_overlaid(self, capacity: Resources) -> "Shape":
        if not capacity:
            return self
        digest = hashlib.sha256(json.dumps(capacity, sort_keys=True).encode()).hexdigest()
        return self._replace(overlaid=digest[:6])

    @property
    def name(self) -> str:
        """Part of the stored group id, and a label value: `amd64-4c-16g-58p-ne-1xa10g.22-250d`."""
        traits = (self.nested, self.enclaves, self.flex, self.burstable, self.metal)
        hardware = (
            self.arch,
            f"{self.vcpus}c",
            f"{self.memory_mib}m" if self.memory_mib % 1024 else f"{self.memory_mib // 1024}g",
            f"{self.pods}p",
            "".join(letter for letter, has in zip("nefbm", traits, strict=True) if has),
        )
        parts = (
            *([self.pinned] if self.pinned else hardware),
            f"{self.devices}x{self.model}" if self.model else "",
            f"{self.array_gb}d" if self.array_gb else "",
            f"o{self.overlaid}" if self.overlaid else "",
            DEDICATED_MARK if self.dedicated else "",
            EFA_MARK if self.efa else "",
        )
        return "-".join(filter(None, parts))
