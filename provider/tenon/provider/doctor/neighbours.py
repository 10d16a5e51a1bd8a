"""Signs in AWS of another tool that would act on the same nodes."""

from collections.abc import Iterable, Iterator

from tenon.model import labels
from tenon.model.manifests import NodeClass
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_map, where
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, ok, warn
from tenon.provider.instances.tags import is_owned

SEPARATE_POOLS = "give each its own NodePools and pods (by taints), or scale Karpenter to zero"

_HANDLER_TAG = "aws-node-termination-handler/managed"


def neighbours(cloud: Cloud, classes: Iterable[NodeClass]) -> Iterator[Finding]:
    filters = [
        where("tag-key", labels.NODE_POOL),
        where(f"tag:kubernetes.io/cluster/{cloud.cluster.name}", "owned"),
        where("instance-state-name", "pending", "running"),
    ]
    with calling("ec2:DescribeInstances"):
        pages = cloud.clients.ec2.get_paginator("describe_instances").paginate(
            Filters=filters, PaginationConfig={"PageSize": 200}
        )
        # An adopted instance keeps Karpenter's tags.
        unadopted = (
            raw["InstanceId"]
            for raw in pages.search("Reservations[].Instances[]")
            if not is_owned(tag_map(raw["Tags"]), cloud.cluster.name)
        )
        theirs = next(unadopted, None)
    remedy = f"{SEPARATE_POOLS} and take them over with `tenon adopt`"
    faults = [warn(f"Karpenter has instances in this cluster, such as {theirs}", remedy)] if theirs else []
    for node_class in classes:
        if _HANDLER_TAG in node_class.tags:
            problem = f"EC2NodeClass/{node_class.name} hands its instances to a termination handler"
            faults.append(
                warn(problem, f"remove {_HANDLER_TAG} from spec.tags, so that only Tenon acts on them")
            )
    yield from faults or [
        ok("no instance of this cluster is Karpenter's or tagged for a termination handler")
    ]
