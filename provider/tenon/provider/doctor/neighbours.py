"""Signs in AWS of another tool that would act on the same nodes."""

from collections.abc import Iterable, Iterator

from tenon.model import labels
from tenon.model.manifests import NodeClass
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import where
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, ok, warn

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
        theirs = next(pages.search("Reservations[].Instances[].InstanceId"), None)
    faults = (
        [warn(f"Karpenter has instances in this cluster, such as {theirs}", SEPARATE_POOLS)] if theirs else []
    )
    for node_class in classes:
        if _HANDLER_TAG in node_class.tags:
            problem = f"EC2NodeClass/{node_class.name} hands its instances to a termination handler"
            faults.append(
                warn(problem, f"remove {_HANDLER_TAG} from spec.tags, so that only Tenon acts on them")
            )
    yield from faults or [
        ok("no instance of this cluster is Karpenter's or tagged for a termination handler")
    ]
