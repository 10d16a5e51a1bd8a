"""How many branch interfaces a type has, for pods with security groups. No API gives the number."""

from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.labels import TypeName

# Interfaces of all kinds, by the least number of vCPUs that has so many.
_SLOTS = ((48, 122), (16, 62), (8, 42), (4, 22), (2, 12), (1, 6))
# The types that depart from the rule, by family and size. The counts are those that AWS publishes in
# github.com/aws/amazon-vpc-resource-controller-k8s (Apache-2.0), as Karpenter 1.14's reference lists them.
_EXCEPTIONS = {
    "a1": {"medium": 10, "metal": 54},
    "d3": {"xlarge": 42, "2xlarge": 92, "4xlarge": 118, "8xlarge": 119},
    "d3en": {"xlarge": 24, "2xlarge": 58, "4xlarge": 118, "6xlarge": 118, "8xlarge": 118, "12xlarge": 119},
    "f2": {"6xlarge": 84, "12xlarge": 114},
    "g4ad": {"xlarge": 12, "2xlarge": 12, "4xlarge": 11, "8xlarge": 10, "16xlarge": 6},
    "g4dn": {"xlarge": 39},
    "g5": {"xlarge": 4, "2xlarge": 17, "4xlarge": 34, "8xlarge": 84, "12xlarge": 107},
    "i4i": {"large": 0, "xlarge": 6, "2xlarge": 26, "4xlarge": 52, "8xlarge": 112, "12xlarge": 112}
    | {"16xlarge": 120, "24xlarge": 105, "32xlarge": 120, "metal": 120},
    "i7i": {"12xlarge": 84},
    "i8ge": {"large": 19, "xlarge": 27, "2xlarge": 27, "3xlarge": 25},
    "inf2": {"8xlarge": 84},
    "m5": {"metal": 120},
    "m5zn": {"large": 13, "xlarge": 29, "2xlarge": 62, "3xlarge": 92, "6xlarge": 114, "12xlarge": 107},
    "p5": {"48xlarge": 120},
    "p5e": {"48xlarge": 120},
    "r5": {"metal": 120},
    "trn1": {"2xlarge": 17},
    "trn1n": {"32xlarge": 120},
    "u-3tb1": {"56xlarge": 6},
    "u-6tb1": {"56xlarge": 0, "112xlarge": 0},
    "x2iedn": {"xlarge": 11, "2xlarge": 27, "8xlarge": 114},
    "x2iezn": {"2xlarge": 62, "4xlarge": 114, "6xlarge": 114, "8xlarge": 114, "12xlarge": 107},
    "z1d": {"large": 13, "xlarge": 28, "2xlarge": 58, "3xlarge": 54, "12xlarge": 107},
}


def branch_interfaces(hardware: Hardware) -> int:
    family, _, size = hardware.name.partition(".")
    if size in _EXCEPTIONS.get(family, ()):
        return _EXCEPTIONS[family][size]
    name = TypeName.parse(hardware.name)
    if not hardware.is_nitro or hardware.is_burstable or name.category == "hpc":
        return 0
    return max(0, _slots(hardware, name) - hardware.network.interfaces_on_all_cards)


def _slots(hardware: Hardware, name: TypeName) -> int:
    vcpus, is_recent = hardware.vcpus, int(name.generation or 0) >= 6
    if hardware.is_metal:
        return 122
    if name.is_flex and 2 <= vcpus <= 32:
        vcpus //= 2
    elif vcpus == 32 and is_recent and hardware.arch == "amd64":
        return 92
    elif vcpus == 48 and (not is_recent or hardware.arch == "arm64"):
        return 62
    return next(slots for least, slots in _SLOTS if vcpus >= least)
