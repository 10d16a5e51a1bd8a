"""Reports the instances that never became a Node, and terminates them if asked to.

Kubernetes keeps no trace of a deleted Node, and a missing tag may only mean that nobody was there to write
it. So "never" is said only of an instance whose whole life this process has watched. The stored mark says
the opposite, that there was a Node: losing it can cost a needless report, and never an instance.
"""

import threading
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

import structlog
from prometheus_client import Counter as CounterMetric
from prometheus_client import Gauge

from tenon.kube.client import KubeClient
from tenon.kube.informer import Informer
from tenon.kube.nodes import NODES, Node
from tenon.model.clock import Clock
from tenon.model.errors import NotFound, TenonError
from tenon.model.instances import Instance
from tenon.provider import MISSING_GRACE_SECONDS, Cloud

log = structlog.get_logger()

REGISTERED_MARK = "registered"

UNREGISTERED = Gauge(
    "tenon_unregistered_instances", "Instances past the registration timeout without a Node", ["node_pool"]
)
TERMINATED = CounterMetric(
    "tenon_unregistered_terminations", "Instances terminated for never becoming a Node", ["node_pool"]
)

# No machine boots, joins and loses its Node again in less.
_BOOT = timedelta(seconds=10)


def _key(node: Node) -> str:
    """A Node has only its name, a host name or an instance id, until the cloud controller gets to it."""
    return node.instance_id or node.name.partition(".")[0]


def _keys(instance: Instance) -> set[str]:
    return {instance.id, instance.private_dns_name.partition(".")[0]}


class Registrations:
    def __init__(
        self,
        cloud: Cloud,
        kube: KubeClient,
        nodes: Informer[Node],
        clock: Clock,
        timeout: float,
        terminates: bool,
    ) -> None:
        self._cloud, self._kube, self._nodes, self._clock = cloud, kube, nodes, clock
        self._timeout, self._terminates = timeout, terminates
        self._lock = threading.Lock()
        # When each Node was last seen. It may be gone before the inventory has its instance.
        self._sightings: dict[str, float] = {}
        self._listings, self._watched_since = 0, clock.now()
        # Sets of live instances' ids.
        self._joined: set[str] = set()
        self._unwatched: set[str] = set()
        self._reported: set[str] = set()
        self._pools: set[str] = set()
        nodes.subscribe(self._on_node)

    def _on_node(self, _old: Node | None, node: Node | None) -> None:
        if node:
            with self._lock:
                self._sightings[_key(node)] = self._clock.monotonic()

    def check(self) -> None:
        if not self._nodes.is_synced:
            return
        now = self._clock.now()
        if self._listings != self._nodes.listings:
            self._listings, self._watched_since = self._nodes.listings, now
        live = self._cloud.instances()
        self._take_stock(live, self._nodes.cached())
        overdue = [
            instance for instance in live if instance.id not in self._joined and self._is_due(instance, now)
        ]
        self._report(overdue)
        try:
            if self._terminates:
                self._terminate([instance for instance in overdue if instance.id not in self._unwatched])
        finally:
            unmarked = {instance.id for instance in live if REGISTERED_MARK not in instance.marks}
            self._cloud.mark(sorted(unmarked & self._joined), {REGISTERED_MARK: "true"})

    def _is_due(self, instance: Instance, now: datetime) -> bool:
        return (now - instance.launched_at).total_seconds() >= self._timeout

    def _take_stock(self, live: list[Instance], nodes: Iterable[Node]) -> None:
        now, ids = self._clock.monotonic(), {instance.id for instance in live}
        with self._lock:
            seen = self._sightings | dict.fromkeys(map(_key, nodes), now)
            self._sightings = {key: at for key, at in seen.items() if now - at < MISSING_GRACE_SECONDS}
        self._joined = (self._joined & ids) | {
            instance.id
            for instance in live
            if REGISTERED_MARK in instance.marks or seen.keys() & _keys(instance)
        }
        # Kept, since stopping and starting an instance gives it a new launch time.
        self._unwatched = (self._unwatched & ids) | {
            instance.id for instance in live if instance.launched_at < self._watched_since - _BOOT
        }

    def _report(self, overdue: list[Instance]) -> None:
        for instance in (instance for instance in overdue if instance.id not in self._reported):
            log.warning(
                "an instance has no Node, and is left alone since it may have had one unseen"
                if instance.id in self._unwatched
                else "an instance never became a Node",
                provider_id=instance.provider_id,
                node_pool=instance.node_pool,
                advice=f"run `tenon doctor`, and `aws ec2 get-console-output --instance-id {instance.id}`",
            )
        self._reported = {instance.id for instance in overdue}
        counts = Counter(instance.node_pool for instance in overdue)
        self._pools |= counts.keys()
        for pool in self._pools:
            UNREGISTERED.labels(pool).set(counts[pool])

    def _terminate(self, doomed: list[Instance]) -> None:
        if not doomed:
            return
        # A watch can hang without a sign, so the API server itself has the last word.
        self._take_stock(self._cloud.instances(), map(Node.from_object, list(self._kube.items(NODES))))
        failure = None
        for instance in doomed:
            if self._may_end(instance):
                try:
                    self._cloud.delete(instance.provider_id)
                except NotFound:
                    continue
                except TenonError as error:
                    failure = error
                    continue
                log.warning("terminating an instance", instance=instance.id, because="it has no Node")
                TERMINATED.labels(instance.node_pool).inc()
        if failure:
            raise failure

    def _may_end(self, instance: Instance) -> bool:
        unbroken = self._nodes.is_synced and self._nodes.listings == self._listings
        with self._lock:
            return (
                unbroken and instance.id not in self._joined and not self._sightings.keys() & _keys(instance)
            )
