"""While EC2 hangs, callers who leave free their slots, and reads from memory get through."""

from collections import Counter

import grpc
import pytest
from grpc import StatusCode

from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1 import sandbox_pb2
from tenon.v1.sandbox_pb2_grpc import SandboxServiceStub
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import pool_of
from tests.support.manifests import class_manifest
from tests.support.programs import eventually
from tests.support.server import refusal, running_server

SLOTS = 8
POOLS = (pool_of("default", "m5.large"), pool_of("limited", "m5.large", limits={"nodes": 1}))


@pytest.fixture(scope="module")
def shared():
    with running_server(*POOLS, class_manifest(), max_concurrent_rpcs=SLOTS) as running:
        running.first = create(running, "first").result().instance
        yield running


@pytest.fixture
def server(shared):
    yield shared
    shared.aws.faults.clear()


def create(server, name, pool="default", **keywords):
    return server.provider.Create.future(pb.CreateRequest(name=name, node_pool=pool), **keywords)


def launches(server):
    return Counter(instance.tags["tenon:name"] for instance in server.aws.instances())


def await_slots_taken(server, count):
    eventually(lambda: server.app.gate.in_flight == count, f"{count} calls to be in flight")


def test_callers_who_retry_never_fill_the_slots_and_each_name_launches_once(server):
    names = [f"retried-{number}" for number in range(SLOTS - 2)]
    server.aws.faults.hang("ec2:CreateFleet")
    for _ in range(6):
        calls = [create(server, name, timeout=0.3) for name in names]
        assert {call.code() for call in calls} == {StatusCode.DEADLINE_EXCEEDED}
        await_slots_taken(server, 0)
    server.aws.faults.clear()
    answered = {create(server, name).result().instance.provider_id for name in names}
    assert [launches(server)[name] for name in names] == [1] * len(names)
    assert answered <= {instance.provider_id for instance in server.aws.instances("running")}


def test_a_launch_whose_caller_has_left_is_listed_and_counts_against_the_limit(server):
    server.aws.faults.hang("ec2:CreateFleet", count=1)
    left = create(server, "left", "limited")
    eventually(lambda: not server.aws.faults.active(), "the fleet to be sent")
    left.cancel()
    await_slots_taken(server, 0)
    assert create(server, "waiting", "limited", timeout=0.3).code() == StatusCode.DEADLINE_EXCEEDED
    server.aws.faults.clear()
    listed = eventually(lambda: server.provider.List(pb.ListRequest(node_pool="limited")).instances)
    assert [instance.name for instance in listed] == ["left"]
    assert create(server, "waiting", "limited").code() == StatusCode.RESOURCE_EXHAUSTED


def test_reads_from_memory_get_through_while_every_slot_is_taken(server):
    provider, known = server.provider, server.first.provider_id
    server.aws.faults.hang("ec2:CreateFleet")
    held = [create(server, f"held-{number}") for number in range(SLOTS)]
    await_slots_taken(server, SLOTS)
    assert known in {found.provider_id for found in provider.List(pb.ListRequest(check_drift=True)).instances}
    assert provider.Get(pb.GetRequest(provider_id=known)).instance.name == "first"
    assert not provider.IsDrifted(pb.IsDriftedRequest(provider_id=known)).drifted
    assert provider.GetInstanceTypes(pb.GetInstanceTypesRequest(node_pool="default")).instance_types
    assert not provider.GetInterruptions(pb.GetInterruptionsRequest(wait_seconds=60)).interruptions
    assert Client(server.channel).groups("default_")
    # An unknown id has to be asked of EC2, so this read needs a slot.
    unknown = pb.GetRequest(provider_id="aws:///us-east-1a/i-0123456789abcdef0")
    assert refusal(provider.Get, unknown).status == StatusCode.RESOURCE_EXHAUSTED
    SandboxServiceStub(server.channel).ClearFaults(sandbox_pb2.ClearFaultsRequest())
    assert all(call.result().instance.provider_id for call in held)
    assert refusal(provider.Get, unknown).status == StatusCode.NOT_FOUND


def test_a_delete_that_was_abandoned_before_its_turn_is_not_carried_out_later(server):
    first, abandoned, last = (create(server, f"delete-{number}").result().instance for number in range(3))
    server.aws.faults.hang("ec2:TerminateInstances", count=1)
    blocking = server.provider.Delete.future(pb.DeleteRequest(provider_id=first.provider_id))
    eventually(lambda: not server.aws.faults.active(), "the first termination to be sent")
    with pytest.raises(grpc.RpcError):
        server.provider.Delete(pb.DeleteRequest(provider_id=abandoned.provider_id), timeout=0.3)
    eventually(lambda: not server.app.cloud.terminator._terminations._waiting, "the delete to be given up")
    server.aws.faults.clear()
    blocking.result()
    server.provider.Delete(pb.DeleteRequest(provider_id=last.provider_id))
    assert abandoned.provider_id in {instance.provider_id for instance in server.aws.instances("running")}
