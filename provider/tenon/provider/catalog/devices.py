"""The extended resources that a type's hardware gives it, and those that it could be given."""

from collections.abc import Mapping
from functools import lru_cache

from tenon.model.quantity import EFA
from tenon.provider.catalog.branch_interfaces import branch_interfaces
from tenon.provider.catalog.hardware import Hardware

_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}
_NEURON = "aws.amazon.com/neuron"
# How the names of a vendor's resources begin, and the built-in resource that shows its hardware.
_VENDORS = {
    **{resource.partition("/")[0] + "/": resource for resource in _GPU_RESOURCES.values()},
    _NEURON: _NEURON,
    EFA: EFA,
}


# There is room for every type, twice over.
@lru_cache(maxsize=8192)
def built_in_devices(hardware: Hardware, is_windows: bool) -> dict[str, int]:
    neuron = [device for device in hardware.accelerators if device.neuron_cores]
    found = {
        _NEURON: sum(device.units for device in neuron),
        "aws.amazon.com/neuroncore": sum(device.units * device.neuron_cores for device in neuron),
        EFA: hardware.network.efa_interfaces,
        "vpc.amazonaws.com/pod-eni": branch_interfaces(hardware),
    }
    for gpu in hardware.gpus:
        if resource := _GPU_RESOURCES.get(gpu.manufacturer):
            # EC2 counts a share of a GPU as none, and its driver shows it as one.
            found[resource] = found.get(resource, 0) + max(gpu.units, 1)
    if is_windows:
        found["vpc.amazonaws.com/PrivateIPv4Address"] = hardware.network.addresses_per_interface - 1
    return {name: amount for name, amount in found.items() if amount}


def possible_on(hardware: Hardware, declared: Mapping[str, int]) -> dict[str, int]:
    """The declared resources, less those of a vendor whose hardware the type lacks."""
    if not declared:
        return {}
    present = built_in_devices(hardware, False)
    lacking = tuple(prefix for prefix, resource in _VENDORS.items() if resource not in present)
    return {name: amount for name, amount in declared.items() if not name.startswith(lacking)}
