"""A real Node's allocatable corrects the estimate, for the classes that would get the same."""

from uuid import uuid4

import pytest

from tenon.controllers.nodes.labelling import LABELLED
from tenon.model.quantity import CPU, GI, MEMORY, PODS, STORAGE, Resources
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1 import scheduler_pb2, scheduler_pb2_grpc
from tests.server.autoscaler.client import Client, amounts
from tests.server.autoscaler.pools import pool_of
from tests.server.nodes.joining import NODES, launch
from tests.support.manifests import as_text, class_manifest, pool_manifest
from tests.support.programs import eventually
from tests.support.server import refusal, running_server

TYPE = "node.kubernetes.io/instance-type"
CLASSES = {
    "default": {},
    "twin": {},
    "edited": {"userData": "#!/bin/bash\necho one\n"},
    "user-data": {"userData": "#!/bin/bash\n"},
    "kubelet": {"kubelet": {"maxPods": 50}},
    "hugepages": {"hugepages": {"2Mi": "1Gi"}},
    "other-image": {"alias": "bottlerocket@latest"},
}


def manifests(**edits):
    classes = [class_manifest(name, **spec) for name, spec in (CLASSES | edits).items()]
    pools = [pool_manifest(name, node_class=name, labels={"pool": name}) for name in CLASSES]
    return [*classes, *pools, pool_of("grouped", "m6a.2xlarge")]


@pytest.fixture(scope="module")
def server(cluster):
    kubeconfig = str(cluster.kubeconfig_for("tenon"))
    with running_server(*manifests(), kubeconfig=kubeconfig, max_node_groups=1000) as running:
        yield running


def join(cluster, provider_id, allocatable):
    """Return the Node's path once Tenon has labelled it, which it does after learning from it."""
    name = uuid4().hex
    node = {
        "metadata": {"name": name},
        "spec": {"providerID": provider_id},
        "status": {"allocatable": allocatable},
    }
    cluster.must("POST", NODES, node)
    path = f"{NODES}/{name}"
    eventually(lambda: LABELLED in cluster.must("GET", path)["metadata"].get("annotations", {}), "the label")
    return path


def listed(server, instance_type, pool="default"):
    only = {"key": TYPE, "operator": "In", "values": [instance_type]}
    request = pb.GetInstanceTypesRequest(node_pool=pool, requirements=[only])
    (found,) = server.provider.GetInstanceTypes(request).instance_types
    return found


def allocatable(server, instance_type, pool="default"):
    return Resources.parse(listed(server, instance_type, pool).allocatable)


def test_each_amount_is_learnt_and_the_capacity_stays(cluster, server):
    before, reported = listed(server, "m5.xlarge"), {CPU: "3", MEMORY: "9Gi", PODS: "20", STORAGE: "11Gi"}
    instance = launch(server, instance_type="m5.xlarge")
    join(cluster, instance.provider_id, reported)
    after = listed(server, "m5.xlarge")
    assert dict(after.allocatable) == dict(before.allocatable) | reported
    assert after.capacity == before.capacity
    assert server.provider.IsDrifted(pb.IsDriftedRequest(provider_id=instance.provider_id)).reason == ""


def test_a_node_speaks_only_for_classes_that_would_get_the_same(cluster, server):
    join(cluster, launch(server, instance_type="m5a.xlarge").provider_id, {MEMORY: "9Gi"})
    learners = {pool for pool in CLASSES if allocatable(server, "m5a.xlarge", pool)[MEMORY] == 9 * GI}
    assert learners == {"default", "twin"}


@pytest.mark.parametrize(("instance_type", "reported"), [
    pytest.param("c5.xlarge", {CPU: "0", MEMORY: "0", PODS: "0", STORAGE: "0"}, id="nothing"),
    pytest.param("c5a.xlarge", {CPU: "100m", MEMORY: "100Mi", PODS: "1", STORAGE: "1Gi"}, id="too little"),
    pytest.param("c6i.xlarge", {CPU: "64", MEMORY: "1Ti", PODS: "999", STORAGE: "1Ti"}, id="more"),
])  # fmt: skip
def test_what_leaves_the_estimate_alone(cluster, server, instance_type, reported):
    estimate = allocatable(server, instance_type)
    join(cluster, launch(server, instance_type=instance_type).provider_id, reported)
    assert allocatable(server, instance_type) == estimate


def test_the_least_of_the_nodes_that_exist_counts_and_the_last_one_is_remembered(cluster, server):
    odd, sound = (
        join(cluster, launch(server, instance_type="m6i.xlarge").provider_id, {MEMORY: memory})
        for memory in ("5Gi", "12Gi")
    )
    assert allocatable(server, "m6i.xlarge")[MEMORY] == 5 * GI
    for path in (odd, sound):
        cluster.must("DELETE", path)
        join(cluster, launch(server).provider_id, {})
        assert allocatable(server, "m6i.xlarge")[MEMORY] == 12 * GI


def test_an_edit_to_the_class_forgets_it(cluster, server):
    estimate = allocatable(server, "r5a.large", "edited")
    join(cluster, launch(server, "edited", "r5a.large").provider_id, {MEMORY: "9Gi"})
    assert allocatable(server, "r5a.large", "edited")[MEMORY] == 9 * GI
    server.file.write_text(as_text(*manifests(edited={"userData": "#!/bin/bash\necho two\n"})))
    eventually(lambda: allocatable(server, "r5a.large", "edited") == estimate, "the estimate to return")


def test_a_groups_template_learns_it_and_keeps_its_id(cluster, server):
    client = Client(server.channel)
    ids, group = client.groups().keys(), client.group("grouped_")
    (provider_id,), _ = client.grow(group, 1)
    join(cluster, provider_id, {MEMORY: "20Gi"})
    eventually(lambda: amounts(client.template(group).status.allocatable)[MEMORY] == 20 * GI, "the template")
    assert client.groups().keys() == ids


def test_larger_reservations_cause_no_launch_loop(cluster, server):
    wanted = {MEMORY: "13Gi"}
    types = {"key": TYPE, "operator": "In", "values": ["r5.large", "r5.xlarge"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [types]}]}
    spec = {
        "nodeSelector": {"pool": "default"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        "containers": [{"name": "app", "resources": {"requests": wanted}}],
    }
    pod = as_text({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tight"}, "spec": spec})
    scheduler = scheduler_pb2_grpc.SchedulerServiceStub(server.channel)

    def request(name, resources=wanted):
        return pb.CreateRequest(name=name, node_pool="default", requirements=[types], resources=resources)

    def planned():
        (node,) = scheduler.Simulate(scheduler_pb2.SimulateRequest(manifests=pod)).nodes
        return node.instance_type

    first = server.provider.Create(request("first")).instance
    assert (first.instance_type, planned()) == ("r5.large", "r5.large")
    join(cluster, first.provider_id, {MEMORY: "12Gi"})
    assert (server.provider.Create(request("second")).instance.instance_type, planned()) == ("r5.xlarge",) * 2

    server.app.cloud.refresh_instances()
    again = server.provider.Create(request("first")).instance
    assert (again.provider_id, again.allocatable[MEMORY]) == (first.provider_id, "12Gi")
    assert "too small" in str(refusal(server.provider.Create, request("first", {MEMORY: "20Gi"})))
