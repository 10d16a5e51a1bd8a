"""Runs the work that keeps instances and their Nodes in step."""

from collections.abc import Callable

from tenon.controllers.nodes.labelling import Labeller
from tenon.controllers.nodes.memory import MemoryLearner
from tenon.controllers.nodes.own_cluster import OwnCluster
from tenon.controllers.nodes.registration import Registrations
from tenon.kube.cache import ClusterCache
from tenon.model.clock import Clock
from tenon.model.manifests import Manifests
from tenon.provider import Cloud
from tenon.runtime.manager import Manager


def follow_nodes(
    manager: Manager,
    cloud: Cloud,
    cluster: ClusterCache,
    clock: Clock,
    manifests: Callable[[], Manifests],
    own_cluster: OwnCluster,
    registration_timeout: float,
    terminate_unregistered: bool,
) -> None:
    informer = cluster.nodes.informer
    labeller, learner = Labeller(cluster.kube, manifests, clock), MemoryLearner(cloud)
    registrations = Registrations(
        cloud,
        cluster.kube,
        informer,
        clock,
        own_cluster,
        timeout=registration_timeout,
        terminates=terminate_unregistered,
    )

    def reconcile_new_nodes() -> None:
        # Not driven by the watch, since a Node can show before its instance does.
        pairs = ((node, cloud.known(node.instance_id)) for node in informer.cached())
        joined = [(node, instance) for node, instance in pairs if instance and not instance.is_terminating]
        learner.learn(joined)
        labeller.label(joined)

    manager.every("new-nodes", 0.5, reconcile_new_nodes)
    manager.every("registrations", 2, registrations.check)
