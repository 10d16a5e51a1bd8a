"""Instances whose NodePool has been renamed or removed."""

from collections import Counter
from collections.abc import Iterator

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
