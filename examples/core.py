"""The least that a core does with Tenon: learn the catalog, launch a claim, watch for drift, and delete.

tenon serve --sandbox &
python core.py 127.0.0.1:50051
"""

import sys
import time
import uuid

import grpc

from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1 import cloud_provider_pb2_grpc, common_pb2

# A catalog is larger than gRPC takes by default.
channel = grpc.insecure_channel(sys.argv[1], [("grpc.max_receive_message_length", 64 << 20)])
tenon = cloud_provider_pb2_grpc.CloudProviderServiceStub(channel)


def patiently(method, request):
    """Every call is safe to repeat, a launch included."""
    while True:
        try:
            return method(request, timeout=120)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(1)


catalog = patiently(tenon.GetInstanceTypes, pb.GetInstanceTypesRequest(node_class="default"))
again = patiently(
    tenon.GetInstanceTypes, pb.GetInstanceTypesRequest(node_class="default", known_etags=[catalog.etag])
)
print("the catalog is", "unchanged" if again.not_modified else "new")

# A real core fits its pods to each type's `allocatable`. This one wants any of the cheapest with four vCPUs.
prices = {
    kind.name: min(offering.price_per_hour for offering in kind.offerings if offering.available)
    for kind in catalog.instance_types
    if kind.capacity["cpu"] == "4" and any(offering.available for offering in kind.offerings)
}
types = common_pb2.Requirement(
    key="node.kubernetes.io/instance-type", operator="In", values=sorted(prices, key=prices.get)[:20]
)
# Store the name and the uid before the call, so that a restart repeats this launch and makes no other.
claim = pb.NodeClaim(uid=str(uuid.uuid4()), node_class="default", labels={"team": "shop"})
request = pb.CreateRequest(name="first", node_claim=claim, requirements=[types], resources={"cpu": "2"})
instance = patiently(tenon.Create, request).instance
print("launched", instance.instance_type, "for the team", instance.labels["team"])

drift = patiently(
    tenon.IsDrifted, pb.IsDriftedRequest(provider_id=instance.provider_id, node_class="default")
)
print("drift:", drift.reason or "none")

patiently(tenon.Delete, pb.DeleteRequest(provider_id=instance.provider_id))
print("instances left:", len(patiently(tenon.List, pb.ListRequest()).instances))
