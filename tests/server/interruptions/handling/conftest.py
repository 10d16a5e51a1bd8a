"""The handler against a real kube-apiserver, with no more rights than the docs list."""

from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import pytest

from tenon.model import labels
from tenon.nodegroups.controller import NodeGroups
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.pools import pool_of
from tests.server.interruptions.world import (
    NODES,
    STARTING,
    World,
    grant,
)
from tests.support.clock import SkippingClock
from tests.support.control_plane import control_plane
from tests.support.manifests import class_manifest, pool_manifest, requirement
from tests.support.server import running_server


def pool(name, annotations=None, *requirements, **fields):
    manifest = pool_manifest(name, requirements=list(requirements), **fields)
    manifest["metadata"]["annotations"] = annotations or {}
    return manifest


POOLS = [
    class_manifest(),
    class_manifest("devices", extendedResources={"example.com/declared": 1}),
    pool("default"),
    pool("devices", node_class="devices"),
    pool_of("grouped", "m5.large", "m5a.large", "m6i.large", "m5.xlarge", capacity=["spot"]),
    pool("ignoring", {"tenon.sh/on-rebalance": "ignore"}),
    pool("cordoning", {"tenon.sh/on-rebalance": "cordon"}),
    pool("eager", {"tenon.sh/replace-interrupted": "true"}),
    pool("slow", startupTaints=[STARTING]),
    pool("narrow", {}, requirement(labels.INSTANCE_TYPE, "r5.large"), requirement(labels.ZONE, "us-east-1a")),
]


@pytest.fixture(scope="package")
def cluster():
    with control_plane(rbac=True, users=["tenon"]) as cluster:
        grant(cluster, "tenon")
        yield cluster


@pytest.fixture(scope="package")
def running(cluster):
    clock, kubeconfig = SkippingClock(), str(cluster.kubeconfig_for("tenon"))
    real = NodeGroups.replacement_claims
    with ExitStack() as stack:
        # So that a test can choose the claims, as `world.claims_for`.
        with patch.object(NodeGroups, "replacement_claims", lambda _, *given: world.claims_for(*given)):
            options = {"clock": clock, "kubeconfig": kubeconfig, "handle_interruptions": True}
            server = stack.enter_context(running_server(*POOLS, **options))
        world = World(cluster, server.aws, server)
        world.claims_for = partial(real, server.app.groups)
        world.clock = clock
        yield world


@pytest.fixture
def world(running):
    yield running
    running.aws.faults.clear()
    for each in running.server.provider.List(pb.ListRequest()).instances:
        running.server.provider.Delete(pb.DeleteRequest(provider_id=each.provider_id))
    running.cluster.must("DELETE", NODES)


@pytest.fixture
def later(world):
    """Moves the date alone, and puts it back afterwards."""
    clock, skipped = world.clock, timedelta()
    real = clock.now

    def skip(**length):
        nonlocal skipped
        skipped += timedelta(**length)

    clock.now = lambda: real() + skipped
    yield skip
    del clock.now
