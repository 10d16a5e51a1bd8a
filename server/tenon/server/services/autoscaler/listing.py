"""NodeGroupService, which shows people what Cluster Autoscaler is shown."""

from tenon.nodegroups.controller import NodeGroups
from tenon.nodegroups.groups.group import SHAPE_LABEL, Group
from tenon.nodegroups.scaling.snapshot import GroupSnapshot, GroupStatus
from tenon.server.inputs.store import ManifestStore
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.v1 import common_pb2
from tenon.v1 import node_groups_pb2 as pb


class NodeGroupService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["NodeGroupService"]

    def __init__(self, groups: NodeGroups, store: ManifestStore) -> None:
        self._groups, self._store = groups, store

    def ListNodeGroups(self, request: pb.ListNodeGroupsRequest, _: Context) -> pb.ListNodeGroupsResponse:
        edited = self._store.for_request(request.manifests) if request.manifests else None
        return listing(self._groups.snapshot(edited))


def listing(snapshot: GroupSnapshot) -> pb.ListNodeGroupsResponse:
    groups = [_message(status, snapshot.layout.groups.get(status.id)) for status in snapshot.listed]
    return pb.ListNodeGroupsResponse(
        node_groups=sorted(groups, key=lambda group: group.node_pool),
        problems=snapshot.layout.problems,
        warnings=snapshot.layout.warnings,
    )


def _message(status: GroupStatus, offered: Group | None) -> pb.NodeGroup:
    template, like = status.template, status.like
    message = pb.NodeGroup(
        id=status.id,
        node_pool=status.node_pool,
        capacity_type=like.capacity_type,
        shape=like.shape.name if isinstance(like, Group) else like.labels.get(SHAPE_LABEL, ""),
        zone=like.zone,
        state=pb.NodeGroupState.Value(f"NODE_GROUP_STATE_{status.state.name}"),
        target_size=status.target,
        max_size=status.max_size,
        labels=template.labels,
        taints=[common_pb2.Taint(key=t.key, value=t.value, effect=t.effect) for t in template.taints],
        allocatable=template.allocatable.formatted(),
    )
    if offered:
        cheapest = offered.types[0].offerings[0]
        message.weight = offered.pool.weight
        message.price_per_hour, message.price_is_estimate = (
            cheapest.price_per_hour,
            cheapest.price_is_estimate,
        )
        message.instance_types.extend(instance_type.name for instance_type in offered.types)
    else:
        message.instance_types.extend(sorted({instance.instance_type for instance in status.staying}))
    return message
