"""The same drain, run by a command whose server cannot do it. It advances only while it is polled."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from tenon.controllers.disruption.deletions.checks import check_rights, nodes_of
from tenon.controllers.disruption.deletions.progress import Progress, progress_of
from tenon.controllers.disruption.drain import Drainer
from tenon.controllers.disruption.node_writer import NodeWriter
from tenon.controllers.disruption.pods import pods_on
from tenon.controllers.disruption.reasons.deletion import DELETION
from tenon.controllers.disruption.steps import FAILURES, Step, StepRecorder
from tenon.controllers.nodes.own_cluster import ApiServer
from tenon.kube.cache import ClusterCache
from tenon.kube.client import KubeClient, KubeRefused
from tenon.kube.events import EventRecorder
from tenon.kube.nodes import Node
from tenon.model.clock import Clock
from tenon.model.errors import Unavailable
from tenon.model.instances import Instance
from tenon.runtime.manager import Manager, Stage


class LocalDeletions:
    def __init__(
        self,
        kube: KubeClient,
        clock: Clock,
        instances: Mapping[str, Instance],
        api_server: ApiServer,
        terminate: Callable[[str], None],
    ) -> None:
        """`instances` are all of the cluster's, by provider id, and `api_server` is the one they join."""
        self._kube, self._clock, self._instances, self._terminate = kube, clock, instances, terminate
        self._is_proven = ApiServer.of_client(kube).is_that_of(api_server)
        self._manager = Manager()
        self._cluster, self._writer = ClusterCache(kube, self._manager), NodeWriter(kube)
        events = EventRecorder(kube, clock, self._manager, FAILURES.labels("event"), lambda: None)
        self._steps = StepRecorder(events, self._cluster.nodes)
        self._drainer = Drainer(self._cluster, clock, self._steps)

    @contextmanager
    def running(self) -> Iterator[None]:
        check_rights(self._kube)
        for stage in (Stage.REPLICA, Stage.LEADER):
            self._manager.start(stage)
        try:
            self._is_own_cluster([node.instance_id for node in self._cluster.nodes.informer.read()])
            yield
        finally:
            self._manager.stop(Stage.LEADER, Stage.REPLICA, seconds=2)

    def advance(self, provider_ids: Collection[str]) -> list[Progress]:
        instances = [self._instances[provider_id] for provider_id in provider_ids]
        try:
            # All are cordoned first, so that no evicted pod lands on one of the others.
            nodes = {
                key: self._writer.begin_drain(node, DELETION.cause, self._clock.now(), None)
                for key, node in nodes_of(self._cluster, instances, self._is_own_cluster).items()
            }
            return [self._advance(instance, nodes.get(instance.id)) for instance in instances]
        except KubeRefused as error:
            raise Unavailable(str(error)) from error

    def _is_own_cluster(self, aliases: Collection[str]) -> bool:
        own_ids = {instance.id for instance in self._instances.values()}
        self._is_proven = self._is_proven or not own_ids.isdisjoint(aliases)
        return self._is_proven

    def _advance(self, instance: Instance, node: Node | None) -> Progress:
        if node:
            self._steps.record(instance, Step.CORDONED, "Tainted, cordoned and excluded from load balancers")
            pods = pods_on(self._kube, node)
            if not self._drainer.drain(instance, node, pods, None, is_forced=False):
                return progress_of(instance, node, pods, self._steps, self._clock.now())
        self._terminate(instance.provider_id)
        if node:
            self._writer.remove(node)
        return Progress(instance.provider_id, True)
