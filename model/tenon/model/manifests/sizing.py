"""The part of a class that decides a node's capacity, in a form that tags can keep."""

import json
from functools import lru_cache
from typing import Any

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.manifests import Kubelet, NodeClass, plain_class
from tenon.model.quantity import STORAGE, format_amount

_PLAIN_FIELDS = {"ami_family", "instance_store_policy", "enclave_options", "extended_resources", "hugepages"}
_PLAIN_FIELDS |= {"network_interfaces"}
_KUBELET_FIELDS = (
    "maxPods",
    "podsPerCore",
    "kubeReserved",
    "systemReserved",
    "evictionHard",
    "reservedSystemCPUs",
)
_NO_SELECTOR = [{"tags": {"none": "none"}}]
_REQUIRED = {
    "name": "stored",
    "role": "none",
    **dict.fromkeys(("amiSelectorTerms", "subnetSelectorTerms", "securityGroupSelectorTerms"), _NO_SELECTOR),
}


@lru_cache(MOST_MANIFESTS)
def sizing_of(node_class: NodeClass) -> str:
    fields = node_class.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=_PLAIN_FIELDS)
    fields["kubelet"] = {k: v for k, v in node_class.kubelet.config().items() if k in _KUBELET_FIELDS}
    fields["blockDeviceMappings"] = [
        {"deviceName": device.device_name, "rootVolume": device.root_volume, "ebs": _volume(device.ebs)}
        for device in node_class.block_device_mappings
    ]
    return json.dumps({key: value for key, value in fields.items() if value}, sort_keys=True)


def _volume(ebs: Any) -> dict[str, str] | None:
    if ebs is None:
        return None
    if ebs.volume_size:
        return {"volumeSize": format_amount(STORAGE, ebs.volume_size)}
    return {"snapshotID": ebs.snapshot_id}


@lru_cache(MOST_MANIFESTS)
def class_sized_as(sizing: str) -> NodeClass:
    """A class that gives every type the capacity which the original gave it."""
    try:
        fields = json.loads(sizing) | _REQUIRED
        # Apart, since user data can set what the family's `kubelet` field may not.
        kubelet = Kubelet.model_validate(fields.pop("kubelet", {}))
        return NodeClass.model_validate(fields).model_copy(update={"kubelet": kubelet})
    except (ValueError, TypeError):
        return plain_class()
