"""What --read-only, --no-inline-manifests and the limits refuse."""

import threading
from contextlib import contextmanager

import grpc
import pytest
from grpc import StatusCode

from tenon.server.rpc.status import error_from
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1.scheduler_pb2 import SimulateRequest
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.manifests import as_text, class_manifest, pool_manifest
from tests.support.programs import eventually
from tests.support.server import ROOT, refusal, running_server

INLINE = as_text(pool_manifest("inline", node_class="inline"), class_manifest("inline"))


def test_a_read_only_server_serves_the_catalog_and_simulations_and_refuses_every_other_call():
    with running_server(read_only=True, warm_worker=False) as server:
        methods = [(name, each) for name, methods in server.app.listener.methods.items() for each in methods]
        served = ("DescribeProvider", "GetInstanceTypes", "Simulate", "Savings", "Diff", "ExplainPod")
        others = {each for each in methods if each[1] not in served}
        assert len(others) > 8
        for service, method in others:
            error = refusal(
                lambda r, path=f"/{service}/{method}": list(server.channel.unary_stream(path)(r)), b""
            )
            assert (method, error.status) == (method, StatusCode.PERMISSION_DENIED)
        catalog = pb.GetInstanceTypesRequest(node_pool="inline", manifests=INLINE)
        assert server.provider.GetInstanceTypes(catalog).instance_types
        pods = SimulateRequest(manifests=(ROOT / "examples/workloads/shop.yaml").read_text())
        assert SchedulerServiceStub(server.channel).Simulate(pods).nodes
        asked = {action.partition(":")[2] for action in server.aws.calls.counts()}
        assert {action for action in asked if not action.startswith(("Describe", "Get", "List"))} == set()


@pytest.fixture(scope="module")
def server():
    options = {"inline_manifests": False, "max_concurrent_rpcs": 2, "max_message_mib": 1}
    with running_server(warm_worker=False, **options) as server:
        yield server


def test_inline_manifests_can_be_kept_out_of_create_alone(server):
    error = refusal(server.provider.Create, pb.CreateRequest(name="a", node_pool="inline", manifests=INLINE))
    assert (error.status, "--no-inline-manifests" in str(error)) == (StatusCode.PERMISSION_DENIED, True)
    catalog = pb.GetInstanceTypesRequest(node_pool="inline", manifests=INLINE)
    assert server.provider.GetInstanceTypes(catalog).instance_types
    # Nor does a pool that one call brought stay behind for the next.
    error = refusal(server.provider.Create, pb.CreateRequest(name="a", node_pool="inline"))
    assert error.status == StatusCode.INVALID_ARGUMENT
    assert server.provider.Create(pb.CreateRequest(name="a")).instance.node_pool == "default"


def test_a_request_over_the_size_limit_is_refused(server):
    def catalog(size):
        return server.provider.GetInstanceTypes(pb.GetInstanceTypesRequest(manifests="#" * size))

    assert catalog(1_000_000).instance_types
    with pytest.raises(grpc.RpcError) as caught:
        catalog(1_100_000)
    assert caught.value.code() == StatusCode.RESOURCE_EXHAUSTED
    assert "1048576" in caught.value.details()


@contextmanager
def launches_held(server):
    released = threading.Event()
    server.aws.calls.subscribe(lambda call: call.action == "ec2:CreateFleet" and released.wait())
    try:
        yield
    finally:
        released.set()


def test_calls_over_the_limit_are_refused_without_waiting_for_those_in_flight(server):
    with launches_held(server):
        held = [server.provider.Create.future(pb.CreateRequest(name=name)) for name in ("b", "c")]
        eventually(lambda: server.app.gate.in_flight == 2, "both calls to begin")
        burst = [server.provider.Create.future(pb.CreateRequest(name="d"), timeout=60) for _ in range(100)]
        errors = {(each.code(), str(error_from(each.exception()))) for each in burst}
        assert errors == {
            (StatusCode.RESOURCE_EXHAUSTED, "2 calls are in flight, which is --max-concurrent-rpcs")
        }
        assert server.is_serving()
    assert all(each.result().instance.provider_id for each in held)
    assert server.provider.List(pb.ListRequest()).instances
