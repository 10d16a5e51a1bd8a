"""What keeps a static pool from its size, or from being rolled."""

from collections.abc import Iterator

from tenon.model.instances import NODE_CLAIM_MARK
from tenon.model.manifests import Manifests
from tenon.model.pools.limits import NODES
from tenon.provider import Cloud, Finding, ok, warn
from tenon.server.options.serve import ServeOptions


def static_pools(options: ServeOptions, cloud: Cloud, manifests: Manifests) -> Iterator[Finding]:
    """It reads the listing that `orphans` made."""
    for name, pool in manifests.pools.items():
        if pool.replicas is None:
            continue
        title, instances, findings = f"NodePool/{name}", cloud.instances(name), []
        if (limit := pool.limits.get(NODES)) is not None and pool.replicas >= max(1, limit):
            lacks = "some of its replicas" if limit < pool.replicas else "a replacement, so no node is rolled"
            findings.append(warn(f"{title}'s limits.nodes has no room for {lacks}", "set it above replicas"))
        is_cores = options.karpenter.karpenter
        if others := sum((NODE_CLAIM_MARK in own.marks) != is_cores for own in instances):
            said = (
                "no NodeClaim, so the core does not count them"
                if is_cores
                else "a NodeClaim, so they never go"
            )
            remedy = "drain them with `tenon instances delete`; the pool keeps its size"
            findings.append(warn(f"{others} of {title}'s instances have {said}", remedy))
        if not (options.kube.enabled or options.aws.sandbox):
            remedy = "give --kubeconfig or --in-cluster"
            findings.append(warn(f"{title} can grow but not shrink, since Tenon cannot drain", remedy))
        yield from findings or [ok(f"{title} has {len(instances)} instances for {pool.replicas} replicas")]
