"""Cluster Autoscaler's CloudProvider service. Its loop makes thousands of calls, nearly all from memory."""

from google.protobuf.any_pb2 import Any as Packed

from tenon.controllers.disruption.voluntary.protection import Protection
from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.model.errors import InvalidInput
from tenon.nodegroups.controller import NodeGroups
from tenon.nodegroups.groups.group import GPU_LABEL
from tenon.nodegroups.scaling.snapshot import GroupState, GroupStatus
from tenon.provider import Catalog
from tenon.server.inputs.store import ManifestStore
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.server.services.autoscaler import pricing
from tenon.server.services.autoscaler.messages import group_message, members_message, template_message

# The nodes that Cluster Autoscaler makes up for its simulations may keep the provider id of their sample.
_SIMULATED = "template-node-for-"
_NOT_OURS = pb.NodeGroupForNodeResponse(nodeGroup=pb.NodeGroup()).SerializeToString()


class ExternalGrpcService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProvider"]
    URGENT = ("NodeGroupDeleteNodes",)
    FROM_MEMORY = set(DESCRIPTOR.methods_by_name).difference(URGENT)

    def __init__(
        self, groups: NodeGroups, catalog: Catalog, store: ManifestStore, protection: Protection | None
    ) -> None:
        self._store, self._protection = store, protection
        self._groups, self._scaler, self._catalog = groups, groups.scaler, catalog

    def Refresh(self, _request: pb.RefreshRequest, _: Context) -> pb.RefreshResponse:
        self._groups.note_autoscaler()
        self._groups.bursts.note_loop()
        self._scaler.tidy()
        return pb.RefreshResponse()

    def NodeGroups(self, _request: pb.NodeGroupsRequest, _: Context) -> pb.NodeGroupsResponse:
        self._groups.note_autoscaler()
        return pb.NodeGroupsResponse(nodeGroups=map(self._group_message, self._scaler.snapshot().listed))

    def NodeGroupForNode(
        self, request: pb.NodeGroupForNodeRequest, _: Context
    ) -> pb.NodeGroupForNodeResponse | bytes:
        status = self._scaler.snapshot().holding(request.node.providerID)
        if status is None or request.node.name.startswith(_SIMULATED):
            return _NOT_OURS
        return pb.NodeGroupForNodeResponse(nodeGroup=self._group_message(status))

    def _group_message(self, status: GroupStatus) -> pb.NodeGroup:
        if status.state is GroupState.STATIC:
            return group_message(status, status.target)
        protection = self._protection
        return group_message(
            status, protection.least_size(status.id, status.staying, status.target) if protection else 0
        )

    def NodeGroupTargetSize(
        self, request: pb.NodeGroupTargetSizeRequest, _: Context
    ) -> pb.NodeGroupTargetSizeResponse:
        return pb.NodeGroupTargetSizeResponse(targetSize=self._scaler.snapshot().named(request.id).target)

    def NodeGroupNodes(self, request: pb.NodeGroupNodesRequest, _: Context) -> pb.NodeGroupNodesResponse:
        return members_message(self._scaler.snapshot().named(request.id))

    def NodeGroupIncreaseSize(
        self, request: pb.NodeGroupIncreaseSizeRequest, _: Context
    ) -> pb.NodeGroupIncreaseSizeResponse:
        if request.delta < 1:
            raise InvalidInput("must be positive", field="delta")
        if delta := self._groups.trims.granted(request.id, request.delta):
            self._scaler.increase(request.id, delta)
        return pb.NodeGroupIncreaseSizeResponse()

    def NodeGroupDecreaseTargetSize(
        self, request: pb.NodeGroupDecreaseTargetSizeRequest, _: Context
    ) -> pb.NodeGroupDecreaseTargetSizeResponse:
        self._scaler.decrease(request.id, request.delta)
        return pb.NodeGroupDecreaseTargetSizeResponse()

    def NodeGroupDeleteNodes(
        self, request: pb.NodeGroupDeleteNodesRequest, _: Context
    ) -> pb.NodeGroupDeleteNodesResponse:
        self._scaler.delete(request.id, [node.providerID for node in request.nodes])
        return pb.NodeGroupDeleteNodesResponse()

    def NodeGroupTemplateNodeInfo(
        self, request: pb.NodeGroupTemplateNodeInfoRequest, _: Context
    ) -> pb.NodeGroupTemplateNodeInfoResponse:
        return template_message(self._scaler.snapshot().named(request.id))

    def NodeGroupGetOptions(self, _request: pb.NodeGroupAutoscalingOptionsRequest, _: Context) -> bytes:
        # Returned options replace all of Cluster Autoscaler's, and those that no field carries become zero.
        return b""

    def PricingNodePrice(
        self, request: pb.PricingNodePriceRequest, _: Context
    ) -> pb.PricingNodePriceResponse:
        hours = pricing.hours_of(request)
        per_hour = pricing.node_price_per_hour(
            request.node, self._scaler.snapshot(), self._catalog, self._store.current
        )
        return pb.PricingNodePriceResponse(price=per_hour * hours)

    def PricingPodPrice(self, request: pb.PricingPodPriceRequest, _: Context) -> pb.PricingPodPriceResponse:
        per_hour = pricing.pod_price_per_hour(request.pod_bytes or request.pod)
        return pb.PricingPodPriceResponse(price=per_hour * pricing.hours_of(request))

    def GPULabel(self, _request: pb.GPULabelRequest, _: Context) -> pb.GPULabelResponse:
        return pb.GPULabelResponse(label=GPU_LABEL)

    def GetAvailableGPUTypes(
        self, _request: pb.GetAvailableGPUTypesRequest, _: Context
    ) -> pb.GetAvailableGPUTypesResponse:
        # The region's and not the groups', since Cluster Autoscaler asks once in its life.
        gpus = (gpu for hardware in self._catalog.region.hardware.values() for gpu in hardware.gpus)
        return pb.GetAvailableGPUTypesResponse(
            gpuTypes={gpu.name: Packed() for gpu in gpus if gpu.manufacturer == "nvidia"}
        )

    def Cleanup(self, _request: pb.CleanupRequest, _: Context) -> pb.CleanupResponse:
        return pb.CleanupResponse()
