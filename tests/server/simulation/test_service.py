import json
import socket
from contextlib import contextmanager

import grpc
import pytest
from google.protobuf.json_format import MessageToDict

from tenon.model import labels
from tenon.model.quantity import Resources
from tenon.v1 import cloud_provider_pb2
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.scheduler.reading.objects import as_yaml, container, node, pod, workload
from tests.support.manifests import class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import refusal, running_server, tenon

WEB = as_yaml(workload(replicas=5))
M6I = [requirement(labels.FAMILY, "m6i", "m6a", "m5")]


@pytest.fixture(scope="module")
def server():
    with running_server(
        pool_manifest("own", requirements=M6I), class_manifest(), warm_worker=True
    ) as running:
        running.simulate = SchedulerServiceStub(running.channel).Simulate
        yield running


def test_a_plan_has_the_promised_fields_and_launches_nothing(server):
    before = server.aws.calls["ec2:CreateFleet"]
    plan = MessageToDict(server.simulate(pb.SimulateRequest(manifests=WEB)))
    promised = {
        "name",
        "nodePool",
        "instanceType",
        "zone",
        "capacityType",
        "pricePerHour",
        "labels",
        "allocatable",
    }
    assert all(promised <= each.keys() for each in plan["nodes"])
    assert sorted(each["pod"] for each in plan["placements"]) == [f"default/web-{n}" for n in range(5)]
    assert plan["pricePerHour"] == pytest.approx(sum(each["pricePerHour"] for each in plan["nodes"]))
    assert 0 < plan["lowerBoundPerHour"] <= plan["pricePerHour"]
    assert plan["priceIsEstimate"]
    assert server.aws.calls["ec2:CreateFleet"] == before


def test_empty_input_is_warned_of(server):
    assert server.simulate(pb.SimulateRequest()) == pb.SimulateResponse(
        warnings=["the input holds no object"]
    )


def test_equal_input_gives_equal_bytes(server):
    call = server.channel.unary_unary("/tenon.v1.SchedulerService/Simulate")
    request = pb.SimulateRequest(manifests=WEB).SerializeToString()
    assert call(request) == call(request)


def test_create_accepts_a_planned_node(server):
    planned = server.simulate(pb.SimulateRequest(manifests=WEB)).nodes[0]
    request = cloud_provider_pb2.CreateRequest(
        name="planned",
        node_pool=planned.node_pool,
        requirements=planned.requirements,
        resources=planned.resources,
    )
    instance = server.provider.Create(request).instance
    assert planned.alternatives
    assert instance.instance_type in [
        planned.instance_type,
        *(each.instance_type for each in planned.alternatives),
    ]
    assert (instance.zone, instance.capacity_type) == (planned.zone, planned.capacity_type)
    assert Resources.parse(instance.allocatable).holds(Resources.parse(planned.resources))


def test_given_pools_stand_in_for_one_call_alone(server):
    inline = as_yaml(pool_manifest("own", requirements=[requirement(labels.FAMILY, "c6g")]))
    families = [
        {each.labels[labels.FAMILY] for each in server.simulate(pb.SimulateRequest(manifests=text)).nodes}
        for text in (f"{WEB}---\n{inline}", WEB)
    ]
    assert families[0] == {"c6g"}
    assert "c6g" not in families[1]


def test_a_pool_without_its_class_is_a_warning_and_the_others_serve(server):
    text = as_yaml(workload(), pool_manifest("broken", node_class="absent", weight=50))
    plan = server.simulate(pb.SimulateRequest(manifests=text))
    assert [each.node_pool for each in plan.nodes] == ["own"]
    assert sum("broken" in each and "absent" in each for each in plan.warnings) == 1


def test_existing_nodes_that_get_pods_show_what_is_on_them(server):
    text = as_yaml(
        node("roomy"), node("full", cpu="100m"), pod("old", nodeName="roomy"), workload(replicas=2)
    )
    plan = server.simulate(pb.SimulateRequest(manifests=text))
    [roomy] = plan.existing_nodes
    assert (roomy.name, len(plan.nodes)) == ("roomy", 0)
    assert (roomy.reserved, roomy.resources) == ({"cpu": "500m", "pods": "1"}, {"cpu": "1500m", "pods": "3"})
    assert list(roomy.pod_groups) == [pb.PodGroup(name="default/web", count=2, requests={"cpu": "500m"})]


def test_equal_bare_pods_go_by_one_name_on_every_node(server):
    plan = server.simulate(pb.SimulateRequest(manifests=as_yaml(pod("a"), pod("b")), max_pods_per_node=1))
    assert [group.name for each in plan.nodes for group in each.pod_groups] == ["default/a"] * 2


@pytest.mark.parametrize(
    ("cap", "nodes"),
    [
        pytest.param({"max_pods_per_node": 1}, 5, id="pods"),
        pytest.param({"max_cpu_per_node": "600m"}, 5, id="CPU"),
    ],
)
def test_caps_limit_what_one_node_holds(server, cap, nodes):
    assert len(server.simulate(pb.SimulateRequest(manifests=WEB, **cap)).nodes) == nodes


def test_nothing_is_launched_in_a_lost_zone(server):
    text = as_yaml(node("n1", "us-east-1a"), pod(nodeName="n1"))
    plan = server.simulate(pb.SimulateRequest(manifests=text, without_zones=["us-east-1a", "us-east-1b"]))
    assert [each.zone for each in plan.nodes] == ["us-east-1c"]


def test_a_pod_that_fits_nowhere_is_part_of_the_plan(server):
    text = as_yaml(pod(containers=[container(requests={"memory": "100Ti"})]))
    [refused] = server.simulate(pb.SimulateRequest(manifests=text)).unschedulable
    assert (refused.pod, refused.cause) == ("default/p", pb.CAUSE_MISCONFIGURED)
    assert "memory" in refused.reason


@pytest.mark.parametrize(
    ("fields", "details"),
    [
        pytest.param({"manifests": "kind: Pod\nspec: ["}, {"file": "manifests"}, id="broken YAML"),
        pytest.param(
            {"files": [{"name": "a.yaml", "content": as_yaml(workload(replicas=-1)).encode("utf-16")}]},
            {"file": "a.yaml", "object": "Deployment/web", "field": "spec.replicas"},
            id="bad field in a UTF-16 file",
        ),
        pytest.param(
            {"manifests": as_yaml(pool_manifest(weight="x"))}, {"field": "spec.weight"}, id="bad pool"
        ),
        pytest.param({"max_cpu_per_node": "lots"}, {"field": "maxCpuPerNode"}, id="cap that is no quantity"),
        pytest.param({"max_cpu_per_node": "0"}, {"field": "maxCpuPerNode"}, id="cap of zero"),
        pytest.param({"max_pods_per_node": -1}, {"field": "maxPodsPerNode"}, id="negative cap"),
        pytest.param({"namespace": "a/b"}, {"field": "namespace"}, id="bad namespace"),
        pytest.param({"without_zones": ["mars-1a"]}, {"field": "withoutZones"}, id="unknown zone"),
    ],
)
def test_bad_input_is_refused_with_its_place(server, fields, details):
    error = refusal(server.simulate, pb.SimulateRequest(**fields))
    assert error.status == grpc.StatusCode.INVALID_ARGUMENT
    assert details.items() <= error.details.items()


def test_bytes_that_are_no_request_are_refused(server):
    error = refusal(server.channel.unary_unary("/tenon.v1.SchedulerService/Simulate"), b"\xff\xff")
    assert error.status == grpc.StatusCode.INVALID_ARGUMENT


def test_the_cluster_is_not_read_without_kubernetes_access(server):
    error = refusal(server.simulate, pb.SimulateRequest(use_cluster=True))
    assert (error.status, error.reason) == (grpc.StatusCode.FAILED_PRECONDITION, "NOT_CONFIGURED")
    assert "start it with --kubeconfig" in str(error)


def test_the_command_says_that_a_server_does_not_use_its_kubeconfig(server):
    done = tenon("savings", "--server", server.address, "--kubeconfig", "unread")
    assert "--kubeconfig has no effect with --server" in done.stderr


@pytest.fixture(scope="module")
def stalling(tmp_path_factory):
    """Its Kubernetes never answers, so a simulation lasts as long as a test needs."""
    with socket.create_server(("127.0.0.1", 0)) as api:
        api.settimeout(120)
        config = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{api.getsockname()[1]}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        path = tmp_path_factory.mktemp("kube") / "config"
        path.write_text(json.dumps(config))
        with running_server(kubeconfig=str(path), read_only=True, max_concurrent_simulations=1) as running:
            running.simulate, running.api = SchedulerServiceStub(running.channel).Simulate, api
            yield running


@contextmanager
def stalled(server):
    """Yield a call in flight, and the server's connection to Kubernetes."""
    call = server.simulate.future(pb.SimulateRequest(use_cluster=True))
    with server.api.accept()[0] as connection:
        # Less than the server's own patience with Kubernetes.
        connection.settimeout(25)
        assert connection.recv(1 << 16).startswith(b"GET ")
        yield call, connection


def plans_again(server):
    attempts = (server.simulate.future(pb.SimulateRequest(manifests=WEB)) for _ in iter(int, 1))
    return eventually(lambda: (call := next(attempts)).exception() is None and call.result().placements)


def test_a_simulation_beyond_the_limit_is_refused_and_a_cancelled_one_stops(stalling):
    with stalled(stalling) as (call, _):
        error = refusal(stalling.simulate, pb.SimulateRequest(manifests=WEB))
        assert (error.status, error.reason) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED")
        assert stalling.is_serving()
        call.cancel()
        assert len(plans_again(stalling)) == 5


def test_a_kubernetes_that_hangs_up_is_unavailable(stalling):
    with stalled(stalling) as (call, _):
        pass
    assert call.exception().code() == grpc.StatusCode.UNAVAILABLE
