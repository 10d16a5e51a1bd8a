"""Gauges by NodePool: its groups, and its instances that are out of date."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from prometheus_client import Gauge

from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.model.manifests import Manifests
from tenon.nodegroups.groups.layout import Layout
from tenon.provider import Cloud

_RECOUNT_SECONDS = 60


class _ByPool:
    def __init__(self, name: str, meaning: str) -> None:
        self._gauge = Gauge(name, meaning, ["node_pool"])
        self._pools: set[str] = set()

    def show(self, pools: Iterable[str], counts: Mapping[str, int]) -> None:
        earlier, self._pools = self._pools, {*pools, *counts}
        for pool in self._pools:
            self._gauge.labels(pool).set(counts.get(pool, 0))
        for pool in earlier - self._pools:
            self._gauge.remove(pool)


_GROUPS = _ByPool("tenon_node_groups", "Node groups that a NodePool makes")
_PROBLEMS = _ByPool("tenon_node_group_problems", "1 while a NodePool cannot be made into node groups")
_DRIFTED = _ByPool(
    "tenon_instances_drifted", "Instances that differ from what their NodePool would launch now"
)
_EXPIRED = _ByPool("tenon_instances_expired", "Instances that are older than their NodePool's expireAfter")
_ORPHANED = _ByPool("tenon_instances_orphaned", "Instances whose NodePool has been renamed or removed")


def show_layout(layout: Layout) -> None:
    counts = Counter(group.pool.name for group in layout.groups.values())
    _GROUPS.show(layout.problems, counts)
    _PROBLEMS.show(counts, dict.fromkeys(layout.problems, 1))


class OutdatedInstances:
    def __init__(self, cloud: Cloud, clock: Clock, manifests: Callable[[], Manifests]) -> None:
        self._cloud, self._clock, self._manifests = cloud, clock, manifests
        self._counted: tuple[int, Manifests, float] | None = None

    def count(self) -> None:
        """Does the work only if the instances or the manifests have changed, or once a minute."""
        cloud, clock, manifests = self._cloud, self._clock, self._manifests()
        moment = (cloud.instances_version, manifests, clock.monotonic() // _RECOUNT_SECONDS)
        if moment == self._counted:
            return
        drifted, expired, orphaned, now = Counter[str](), Counter[str](), Counter[str](), clock.now()
        for instance in cloud.instances():
            if not (pool := manifests.pools.get(instance.node_pool)):
                if instance.is_orphaned(manifests.pools):
                    orphaned[instance.node_pool] += 1
                continue
            if pool.expire_after is not None:
                expired[pool.name] += instance.launched_at + pool.expire_after <= now
            with suppress(TenonError):  # Its class is faulty, so there is no telling.
                drifted[instance.node_pool] += bool(cloud.drift(instance.provider_id, manifests))
        _DRIFTED.show(manifests.pools, drifted)
        _EXPIRED.show(manifests.pools, expired)
        _ORPHANED.show(manifests.pools, orphaned)
        self._counted = moment
