"""Leaves out the instance types whose network interfaces EC2 would refuse."""

from tenon.model.errors import InvalidInput
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodeClass
from tenon.model.quantity import EFA, Resources


def addressable(types: list[InstanceType], node_class: NodeClass, resources: Resources) -> list[InstanceType]:
    """A claim for EFA gets all of a type's interfaces, and EC2 gives a public address only with one."""
    if not (node_class.associate_public_ip_address and resources[EFA]) or node_class.network_interfaces:
        return types
    kept = [instance_type for instance_type in types if instance_type.capacity[EFA] <= 1]
    if types and not kept:
        raise InvalidInput(
            "EC2 gives no public address to an instance with several EFA interfaces, as all of this claim's "
            "types have; use private subnets, and leave this field out",
            obj=f"EC2NodeClass/{node_class.name}",
            field="spec.associatePublicIPAddress",
        )
    return kept
