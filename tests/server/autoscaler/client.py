"""The calls of Cluster Autoscaler, as a test would write them."""

from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.externalgrpc import kubernetes_pb2 as kube
from tenon.externalgrpc.externalgrpc_pb2_grpc import CloudProviderStub
from tenon.model.quantity import Resources
from tests.support.programs import eventually


def amounts(quantities):
    return Resources.parse({name: each.string for name, each in quantities.items()})


def is_placeholder(member):
    return not member.id.startswith("aws:///")


class Client:
    def __init__(self, channel):
        self.stub = CloudProviderStub(channel)

    def groups(self, prefix=""):
        """By id, as at the start of a loop."""
        self.stub.Refresh(pb.RefreshRequest())
        listed = self.stub.NodeGroups(pb.NodeGroupsRequest()).nodeGroups
        return {each.id: each for each in listed if each.id.startswith(prefix)}

    def group(self, prefix):
        """The id of the one group that begins so."""
        (found,) = self.groups(prefix)
        return found

    def target(self, group):
        return self.stub.NodeGroupTargetSize(pb.NodeGroupTargetSizeRequest(id=group)).targetSize

    def members(self, group):
        return list(self.stub.NodeGroupNodes(pb.NodeGroupNodesRequest(id=group)).instances)

    def group_of(self, provider_id, name="node"):
        node = pb.ExternalGrpcNode(providerID=provider_id, name=name)
        return self.stub.NodeGroupForNode(pb.NodeGroupForNodeRequest(node=node)).nodeGroup.id

    def template(self, group):
        reply = self.stub.NodeGroupTemplateNodeInfo(pb.NodeGroupTemplateNodeInfoRequest(id=group))
        return kube.Node.FromString(reply.nodeBytes)

    def increase(self, group, delta):
        self.stub.NodeGroupIncreaseSize(pb.NodeGroupIncreaseSizeRequest(id=group, delta=delta))

    def decrease(self, group, delta):
        self.stub.NodeGroupDecreaseTargetSize(pb.NodeGroupDecreaseTargetSizeRequest(id=group, delta=delta))

    def delete(self, group, *provider_ids):
        nodes = [pb.ExternalGrpcNode(providerID=each, name=each) for each in provider_ids]
        self.stub.NodeGroupDeleteNodes(pb.NodeGroupDeleteNodesRequest(id=group, nodes=nodes))

    def settled(self, group):
        """The group's instances and its failed placeholders, once no launch is under way."""

        def members():
            found = self.members(group)
            return all(each.status.errorInfo.errorCode for each in filter(is_placeholder, found)) and [found]

        (found,) = eventually(members, f"the launches of {group}")
        return [each.id for each in found if not is_placeholder(each)], list(filter(is_placeholder, found))

    def grow(self, group, delta):
        self.increase(group, delta)
        return self.settled(group)
