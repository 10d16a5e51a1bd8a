"""Finds out which autoscaler a question is about, and what that one can launch."""

from collections.abc import Sequence

from tenon.model.errors import InvalidInput
from tenon.model.manifests import Manifests
from tenon.model.scheduling import SchedulingPolicy
from tenon.scheduler.cores.detection import Core, Detected, detect_core
from tenon.scheduler.cores.planning import Supply
from tenon.scheduler.problem import PendingPod
from tenon.server.simulation.cluster import LiveCluster
from tenon.server.simulation.host import Facts, Host
from tenon.server.simulation.locations import Locations
from tenon.v1 import scheduler_pb2 as pb


def core_in_use(asked: "pb.Core.ValueType", facts: Facts, live: LiveCluster) -> Detected:
    if asked not in pb.Core.values():
        raise InvalidInput(f"{asked} is not a core", field="core")
    if asked:
        return Detected(Core(pb.Core.Name(asked).removeprefix("CORE_")), "that was asked for")
    if facts.has_autoscaler:
        return Detected(Core.CLUSTER_AUTOSCALER, "it calls this server")
    return detect_core(live.documents, has_node_pools=bool(live.manifests.pools))


def supply_of(
    core: Core,
    host: Host,
    manifests: Manifests,
    locations: Locations,
    pods: Sequence[PendingPod],
    policy: SchedulingPolicy,
) -> Supply:
    if core is not Core.CLUSTER_AUTOSCALER or not pods:
        return Supply(core)
    templates = {id(template): template for _, template in pods if not template.blocked}.values()
    return Supply(core, *host.groups(manifests, locations, list(dict.fromkeys(templates)), policy))
