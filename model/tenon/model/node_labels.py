"""What a Node's labels say about it, whoever launched it."""

from collections.abc import Mapping

from tenon.model import labels
from tenon.model.frozen import Labels

_LIFECYCLE_LABELS = (
    labels.CAPACITY_TYPE,
    "eks.amazonaws.com/capacityType",
    "node.kubernetes.io/lifecycle",
    "node-lifecycle",
)
_KOPS_SPOT = "node-role.kubernetes.io/spot-worker"


def current_labels(own: Mapping[str, str]) -> Labels:
    """With today's key beside each deprecated one."""
    return Labels({labels.ALIASES[k]: v for k, v in own.items() if k in labels.ALIASES} | dict(own))


def capacity_type_of(own: Mapping[str, str]) -> str:
    stated = next((own[key].lower() for key in _LIFECYCLE_LABELS if key in own), "")
    if stated in (labels.RESERVED, "capacity_block"):
        return labels.RESERVED
    return labels.SPOT if stated in (labels.SPOT, "ec2spot") or _KOPS_SPOT in own else labels.ON_DEMAND
