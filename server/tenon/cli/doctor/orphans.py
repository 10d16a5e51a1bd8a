"""Instances whose NodePool has been renamed or removed, or that no autoscaler looks after."""

from collections import Counter
from collections.abc import Iterator

from tenon.model.instances import GROUP_MARK
from tenon.model.manifests import Manifests
from tenon.provider import Cloud, Finding, ok, warn


def orphans(cloud: Cloud, manifests: Manifests) -> Iterator[Finding]:
    cloud.refresh_instances()
    counts = Counter(
        instance.node_pool for instance in cloud.instances() if instance.is_orphaned(manifests.pools)
    )
    for pool, count in sorted(counts.items()):
        yield warn(
            f"no NodePool is named {pool!r}, which leaves {count} of the instances orphaned",
            f"put it back, or see `tenon instances list --node-pool {pool}` and `tenon instances delete`",
        )
    if not counts:
        yield ok("none has lost its NodePool")


def unadopted(cloud: Cloud, manifests: Manifests) -> Iterator[Finding]:
    """For a server of Karpenter's core. It reads the listing that `orphans` made."""
    members = (instance for instance in cloud.instances() if GROUP_MARK in instance.marks)
    if count := sum(not manifests.is_static(member.node_pool) for member in members):
        yield warn(
            f"node groups have {count} of the instances, which Karpenter's core never scales or replaces",
            "give them NodeClaims with `tenon adopt`",
        )
