"""A snapshot's groups as externalgrpc messages."""

from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.externalgrpc import kubernetes_pb2 as kube
from tenon.model.errors import LimitExceeded, NoCapacity, TenonError
from tenon.model.instances import Instance
from tenon.model.quantity import Resources
from tenon.nodegroups.groups.group import Group
from tenon.nodegroups.scaling.snapshot import GroupStatus

# On templates, which have no provider id, so that they can be priced.
GROUP_ANNOTATION = "tenon.sh/node-group"

_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99
# It is repeated for each placeholder, and Cluster Autoscaler takes no reply over 4 MiB.
_LONGEST_ERROR = 500


def group_message(status: GroupStatus, least_size: int) -> pb.NodeGroup:
    """Cluster Autoscaler removes no node of a group that is at its minimum."""
    types = (
        [instance_type.name for instance_type in status.like.types] if isinstance(status.like, Group) else []
    )
    debug = " ".join([status.id, f"({status.state})", *types[:3], *(["..."] if types[3:] else [])])
    return pb.NodeGroup(id=status.id, minSize=least_size, maxSize=status.max_size, debug=debug)


def members_message(status: GroupStatus) -> pb.NodeGroupNodesResponse:
    def state(instance: Instance) -> "pb.InstanceStatus.InstanceState.ValueType":
        return (
            pb.InstanceStatus.instanceCreating
            if instance.state == "pending"
            else pb.InstanceStatus.instanceRunning
        )

    found = {
        instance.provider_id: pb.InstanceStatus(instanceState=state(instance)) for instance in status.staying
    }
    found |= {
        instance.provider_id: pb.InstanceStatus(instanceState=pb.InstanceStatus.instanceDeleting)
        for instance in status.leaving
    }
    for key, placeholder in status.placeholders.items():
        error = _error_message(placeholder.failure) if placeholder.failure else None
        found[key] = pb.InstanceStatus(instanceState=pb.InstanceStatus.instanceCreating, errorInfo=error)
    return pb.NodeGroupNodesResponse(
        instances=[pb.Instance(id=key, status=member) for key, member in found.items()]
    )


def _error_message(error: TenonError) -> pb.InstanceErrorInfo:
    is_shortage = isinstance(error, NoCapacity | LimitExceeded)
    return pb.InstanceErrorInfo(
        errorCode=error.reason,
        errorMessage=str(error)[:_LONGEST_ERROR],
        instanceErrorClass=_OUT_OF_RESOURCES if is_shortage else _OTHER_ERROR,
    )


def template_message(status: GroupStatus) -> pb.NodeGroupTemplateNodeInfoResponse:
    template = status.template
    node = kube.Node(
        metadata=kube.ObjectMeta(
            name="template", labels=template.labels, annotations={GROUP_ANNOTATION: status.id}
        ),
        spec=kube.NodeSpec(
            taints=[kube.Taint(key=t.key, value=t.value, effect=t.effect) for t in template.taints]
        ),
        status=kube.NodeStatus(
            capacity=_quantities(template.capacity),
            allocatable=_quantities(template.allocatable),
            conditions=[kube.NodeCondition(type="Ready", status="True")],
        ),
    ).SerializeToString()
    # Cluster Autoscaler crashes if the field of its own generation is missing.
    return pb.NodeGroupTemplateNodeInfoResponse(nodeInfo=node, nodeBytes=node)


def _quantities(amounts: Resources) -> dict[str, kube.Quantity]:
    return {name: kube.Quantity(string=text) for name, text in amounts.formatted().items()}
