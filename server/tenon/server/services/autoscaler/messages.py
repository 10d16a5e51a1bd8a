"""A roster's groups as externalgrpc messages."""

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
# It is repeated for each placeholder, and the client takes no reply over 4 MiB.
_LONGEST_ERROR = 500


def group_message(standing: GroupStatus) -> pb.NodeGroup:
    types = (
        [instance_type.name for instance_type in standing.like.types]
        if isinstance(standing.like, Group)
        else []
    )
    debug = " ".join([standing.id, f"({standing.state})", *types[:3], *(["..."] if types[3:] else [])])
    return pb.NodeGroup(id=standing.id, minSize=0, maxSize=standing.max_size, debug=debug)


def members_message(standing: GroupStatus) -> pb.NodeGroupNodesResponse:
    status = pb.InstanceStatus

    def state(instance: Instance) -> "pb.InstanceStatus.InstanceState.ValueType":
        return status.instanceCreating if instance.state == "pending" else status.instanceRunning

    found = {instance.provider_id: status(instanceState=state(instance)) for instance in standing.staying}
    found |= {
        instance.provider_id: status(instanceState=status.instanceDeleting) for instance in standing.leaving
    }
    for key, placeholder in standing.placeholders.items():
        error = _error_message(placeholder.failure) if placeholder.failure else None
        found[key] = status(instanceState=status.instanceCreating, errorInfo=error)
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


def template_message(standing: GroupStatus) -> pb.NodeGroupTemplateNodeInfoResponse:
    template = standing.template
    node = kube.Node(
        metadata=kube.ObjectMeta(
            name="template", labels=template.labels, annotations={GROUP_ANNOTATION: standing.id}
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
    # A client crashes if the field of its own generation is missing.
    return pb.NodeGroupTemplateNodeInfoResponse(nodeInfo=node, nodeBytes=node)


def _quantities(amounts: Resources) -> dict[str, kube.Quantity]:
    return {name: kube.Quantity(string=text) for name, text in amounts.formatted().items()}
