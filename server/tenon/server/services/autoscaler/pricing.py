"""What Cluster Autoscaler's `price` expander asks: a node's price, and what a pod is worth."""

from collections.abc import Mapping
from typing import Any

from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.externalgrpc import kubernetes_pb2 as kube
from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.errors import InvalidInput, NotFound
from tenon.model.manifests import Manifests
from tenon.model.quantity import CPU, GI, MEMORY
from tenon.nodegroups.groups.group import NVIDIA_GPU, Group
from tenon.nodegroups.scaling.snapshot import GroupSnapshot
from tenon.provider import Catalog, overlaid
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.requests import read_requests
from tenon.server.services.autoscaler.messages import GROUP_ANNOTATION

# Dollars an hour for a unit, about as on demand. The expander divides by these, so only their ratios count.
_RATES = {CPU: 0.033 / 1000, MEMORY: 0.004 / GI, NVIDIA_GPU: 0.5}


def hours_of(request: pb.PricingNodePriceRequest | pb.PricingPodPriceRequest) -> float:
    is_new = request.HasField("endTimestamp")
    start, end = (
        (request.startTimestamp, request.endTimestamp) if is_new else (request.startTime, request.endTime)
    )
    seconds = end.seconds - start.seconds + (end.nanos - start.nanos) / 1e9
    if seconds < 0:
        raise InvalidInput("is before the start", field="endTimestamp" if is_new else "endTime")
    return seconds / 3600


def node_price_per_hour(
    node: pb.ExternalGrpcNode, snapshot: GroupSnapshot, catalog: Catalog, manifests: Manifests
) -> float:
    """A group's sample node stands for its next one, so it has the group's price and not its own type's."""
    status = snapshot.find(node.annotations.get(GROUP_ANNOTATION, "")) or snapshot.holding(node.providerID)
    if status and isinstance(status.like, Group):
        return status.like.price_per_hour
    found: Mapping[str, str] = status.template.labels if status else node.labels
    known = {labels.CAPACITY_TYPE: labels.ON_DEMAND, **found}
    known.pop(labels.ZONE_ID, None)  # The catalog may not know it; the zone's name says the same.
    view, overlays = catalog.plain_view(), manifests.overlays_for(found)
    prices = [
        offering.price_per_hour
        for instance_type in view.types
        if instance_type.name == found.get(labels.INSTANCE_TYPE)
        for offering in overlaid(instance_type, view.hardware[instance_type.name], overlays).offerings
        if all(known.get(key, value) == value for key, value in offering.labels.items())
    ]
    if not prices:
        raise NotFound(
            f"node {node.name[:253]!r} is of no node group, and its labels name no priced offering"
        )
    return min(prices)


def pod_price_per_hour(serialized: bytes) -> float:
    spec = kube.Pod.FromString(serialized).spec
    data = {
        "containers": list(map(_container, spec.containers)),
        "initContainers": list(map(_container, spec.initContainers)),
        "overhead": _texts(spec.overhead),
        "resources": _resources(spec.resources),
    }
    fields = Fields(data, ("spec",), Document({"kind": "Pod", "spec": data}), Notes())
    requests = read_requests(
        fields,
        fields.children("containers"),
        fields.children("initContainers"),
        fields.quantities("overhead"),
        None,
    )
    return sum(rate * requests[resource] for resource, rate in _RATES.items())


def _container(container: kube.Container) -> dict[str, Any]:
    return {"restartPolicy": container.restartPolicy, "resources": _resources(container.resources)}


def _resources(resources: kube.ResourceRequirements) -> dict[str, Any]:
    return {"requests": _texts(resources.requests), "limits": _texts(resources.limits)}


def _texts(quantities: Mapping[str, kube.Quantity]) -> dict[str, str]:
    return {name: quantity.string for name, quantity in quantities.items()}
