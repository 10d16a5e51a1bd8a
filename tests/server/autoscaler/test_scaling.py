"""Growing and shrinking, through the RPCs. The tests share a server, and each has a pool of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import pytest

from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.model.instances import instance_id_of
from tenon.model.quantity import Resources
from tenon.nodegroups.scaling.pauses import PAUSE_SECONDS
from tenon.nodegroups.scaling.scaler import FORGET_SECONDS
from tenon.sandbox.nodes.node import node_for
from tenon.v1 import cloud_provider_pb2 as v1
from tests.server.autoscaler.client import Client, amounts, is_placeholder
from tests.server.autoscaler.pools import ZONE, pool_of
from tests.support.clock import SkippingClock
from tests.support.manifests import class_manifest
from tests.support.programs import eventually
from tests.support.server import refusal, running_server

ZONES = (ZONE, "us-east-1b", "us-east-1c")
SPOT_TYPES = ("c6g.large", "m6g.large", "r6g.large")
PLAIN = (
    "fleet",
    "waiting",
    "doubt",
    "taken-back",
    "deleting",
    "stubborn",
    "other",
    "owner",
    "refused",
    "ended",
    "large",
    "burst",
    "dying",
    "handled",
)
OBJECTS = [
    *(pool_of(name, "m5.large", "m6i.large") for name in PLAIN),
    pool_of("doomed", "c6g.xlarge", "m6g.xlarge", "r6g.xlarge"),
    pool_of("partial", "r5.large"),
    pool_of("forgotten", "r6i.large"),
    pool_of("diverse", "c5.xlarge", "c6i.xlarge", capacity=["spot"]),
    pool_of("limited", "m5.large", "m5.xlarge", zones=ZONES[:2], limits={"cpu": 22}),
    pool_of("shared", "m5.large", zones=ZONES[:2], limits={"cpu": 10}),
    pool_of("lone", *SPOT_TYPES, capacity=["spot"], zones=[ZONES[2]]),
    pool_of("dry", *SPOT_TYPES, capacity=["spot", "on-demand"]),
    pool_of(
        "kinds",
        *("m5d.xlarge", "m5ad.xlarge", "m7i.large", "g5.xlarge", "c6g.large"),
        node_class="raid0",
        labels={"team": "a"},
        taints=[{"key": "team", "effect": "NoSchedule"}],
    ),
    class_manifest("raid0", instanceStorePolicy="RAID0"),
]


@pytest.fixture(scope="module")
def shared():
    with running_server(*OBJECTS, clock=SkippingClock()) as running:
        running.client, running.gates, running.callers = Client(running.channel), {}, set()

        def on_call(call):
            running.callers.add(threading.current_thread().name)
            if gate := running.gates.get(call.action):
                gate.wait()

        running.aws.calls.subscribe(on_call)
        yield running


@pytest.fixture
def server(shared):
    shared.aws.calls.reset()
    shared.callers.clear()
    yield shared
    shared.aws.faults.clear()


@contextmanager
def holding(server, action):
    """AWS does not answer the action until the block ends."""
    gate = server.gates[action] = threading.Event()
    try:
        yield
    finally:
        gate.set()


def living(server, pool):
    own = (each for each in server.aws.instances() if each.tags["tenon:node-pool"] == pool)
    return [each for each in own if each.state not in ("shutting-down", "terminated")]


def test_an_increase_is_one_fleet_of_all_the_types_and_shows_in_list(server):
    group = server.client.group("fleet_")
    launched, failed = server.client.grow(group, 25)
    assert (len(launched), failed, server.client.target(group)) == (25, [], 25)
    (fleet,) = server.aws.calls.recent("ec2:CreateFleet")
    offered = [each for config in fleet.params["LaunchTemplateConfigs"] for each in config["Overrides"]]
    assert {each["InstanceType"] for each in offered} == {"m5.large", "m6i.large"}
    listed = server.provider.List(v1.ListRequest(node_pool="fleet")).instances
    assert {each.provider_id for each in listed} == {each.provider_id for each in living(server, "fleet")}
    assert {each.provider_id for each in listed} == set(launched)
    assert not server.provider.IsDrifted(v1.IsDriftedRequest(provider_id=launched[0])).drifted


def test_a_large_increase_is_followed_until_it_runs(server):
    group = server.client.group("large_")
    server.client.grow(group, 201)
    server.app.cloud.inventory.refresh_changing()
    states = [each.status.instanceState for each in server.client.members(group)]
    assert states == [pb.InstanceStatus.instanceRunning] * 201


def test_the_target_rises_and_calls_are_answered_while_aws_is_silent(server):
    client, group = server.client, server.client.group("waiting_")
    with holding(server, "ec2:CreateFleet"):
        client.increase(group, 3)
        members = client.members(group)
        assert client.target(group) == len({each.id for each in members}) == 3
        assert all(is_placeholder(each) and client.group_of(each.id) == group for each in members)
        assert not any(each.status.errorInfo.errorCode for each in members)
    targets = set()
    eventually(
        lambda: targets.add(client.target(group)) or not any(map(is_placeholder, client.members(group))),
        pause=0,
    )
    assert targets == {3}
    client.delete(group, members[0].id)
    assert client.target(group) == 3
    assert not any(name.startswith("rpc") for name in server.callers)


def test_nodes_register_with_what_their_template_promised(server):
    for group in server.client.groups("kinds_"):
        template, ((provider_id,), _) = server.client.template(group), server.client.grow(group, 1)
        node = node_for(next(each for each in living(server, "kinds") if each.provider_id == provider_id))
        assert dict(template.metadata.labels).items() <= node["metadata"]["labels"].items()
        assert Resources.parse(node["status"]["allocatable"]).holds(amounts(template.status.allocatable))
        assert [each["key"] for each in node["spec"]["taints"]] == [each.key for each in template.spec.taints]
    assert len(living(server, "kinds")) == 4


def test_a_shortfall_stays_as_failed_instances_until_the_client_deletes_them(server):
    client, group = server.client, server.client.group("partial_")
    server.aws.faults.no_capacity("r5.large", remaining=2)
    launched, failed = client.grow(group, 5)
    assert (len(launched), len(failed), client.target(group)) == (2, 3, 5)
    assert {
        (each.status.errorInfo.errorCode, each.status.errorInfo.instanceErrorClass) for each in failed
    } == {("NO_CAPACITY", 1)}
    assert client.groups()[group].maxSize == 5
    for _ in range(2):
        client.delete(group, *(each.id for each in failed))
        assert client.target(group) == len(living(server, "partial")) == 2


def test_a_failure_that_the_client_never_deletes_is_forgotten_and_the_group_opens_again(server):
    group = server.client.group("forgotten_")
    server.aws.faults.no_capacity("r6i.large")
    server.client.grow(group, 1)
    server.app.clock.advance(FORGET_SECONDS)
    eventually(lambda: server.client.groups()[group].maxSize == 1000)
    assert server.client.target(group) == 0


def test_a_refusal_by_aws_is_a_failed_instance_of_the_other_class(server):
    server.aws.faults.deny("ec2:CreateFleet")
    _, (failed,) = server.client.grow(server.client.group("refused_"), 1)
    assert (failed.status.errorInfo.errorCode, failed.status.errorInfo.instanceErrorClass) == (
        "ACCESS_DENIED",
        99,
    )


def test_one_empty_spot_pool_costs_a_group_nothing(server):
    server.aws.faults.no_capacity("c5.xlarge")
    assert server.client.grow(server.client.group("diverse_"), 2)[1] == []
    assert {(each.instance_type, each.capacity_type) for each in living(server, "diverse")} == {
        ("c6i.xlarge", "spot")
    }


def open_groups(server, prefix):
    return [
        key for key, each in server.client.groups(prefix).items() if each.maxSize > server.client.target(key)
    ]


def test_spot_that_keeps_failing_is_paused_so_that_the_client_comes_to_on_demand(server):
    server.aws.faults.no_capacity(capacity_type="spot")
    first, second, third = server.client.groups("dry_spot_")
    server.client.grow(first, 1)
    assert open_groups(server, "dry_spot_") == [second, third]
    server.client.grow(second, 1)
    assert (open_groups(server, "dry_spot_"), len(open_groups(server, "dry_on-demand_"))) == ([], 3)
    assert not living(server, "dry")
    server.app.clock.advance(PAUSE_SECONDS)
    eventually(lambda: len(open_groups(server, "dry_spot_")) == 3)


def test_a_zone_with_nothing_else_to_offer_is_not_paused(server):
    server.aws.faults.no_capacity(capacity_type="spot")
    first, second, third = server.client.groups("lone_")
    for group in (first, second):
        server.client.grow(group, 1)
    assert open_groups(server, "lone_") == [third]


def test_a_launch_in_doubt_is_retried_under_its_name_and_never_fails_or_doubles(server):
    server.aws.faults.lose_replies(
        "ec2:CreateFleet", count=server.app.cloud.clients.ec2.meta.config.retries["total_max_attempts"]
    )
    launched, failed = server.client.grow(server.client.group("doubt_"), 2)
    assert (len(launched), failed, len(living(server, "doubt"))) == (2, [], 2)
    assert len({each.params["ClientToken"] for each in server.aws.calls.recent("ec2:CreateFleet")}) == 1


def test_what_the_client_takes_back_during_a_launch_is_terminated(server):
    client, group = server.client, server.client.group("taken-back_")
    with holding(server, "ec2:CreateFleet"):
        client.increase(group, 4)
        eventually(lambda: server.aws.calls["ec2:CreateFleet"])
        client.decrease(group, -2)
        client.delete(group, client.members(group)[0].id)
        assert client.target(group) == 1
    eventually(lambda: server.aws.calls["ec2:TerminateInstances"] and len(living(server, "taken-back")) == 1)
    assert client.target(group) == 1
    assert refusal(lambda _: client.decrease(group, -1), None).status == grpc.StatusCode.INVALID_ARGUMENT
    assert client.target(group) == 1


def test_increases_that_wait_for_a_launch_share_the_next_fleet(server):
    client, group = server.client, server.client.group("burst_")
    with holding(server, "ec2:CreateFleet"):
        client.increase(group, 1)
        eventually(lambda: server.aws.calls["ec2:CreateFleet"])
        for _ in range(10):
            client.increase(group, 2)
        client.decrease(group, -3)
        client.increase(group, 1)
        assert client.target(group) == len(client.members(group)) == 19
    launched, failed = client.settled(group)
    assert (len(launched), failed, len(living(server, "burst"))) == (19, [], 19)
    fleets = [call.params for call in server.aws.calls.recent("ec2:CreateFleet")]
    assert [fleet["TargetCapacitySpecification"]["TotalTargetCapacity"] for fleet in fleets] == [1, 18]


def test_an_instance_that_dies_at_launch_is_a_failed_member_until_it_is_deleted(server):
    client, group = server.client, server.client.group("dying_")
    server.aws.faults.die_at_launch()
    launched, _ = client.grow(group, 2)
    server.app.cloud.inventory.refresh_changing()
    members = client.members(group)
    assert {member.id for member in members} == set(launched)
    assert client.target(group) == 2
    for status in (member.status for member in members):
        assert status.instanceState == pb.InstanceStatus.instanceCreating
        assert (status.errorInfo.errorCode, status.errorInfo.instanceErrorClass) == ("LAUNCH_FAILED", 99)
        assert "Client.InvalidKMSKey.InvalidState" in status.errorInfo.errorMessage
    client.delete(group, launched[0])
    assert client.target(group) == 1
    client.decrease(group, -1)
    server.app.cloud.inventory.refresh()
    assert (client.target(group), client.members(group), client.group_of(launched[0])) == (0, [], group)


def test_the_target_holds_while_the_event_of_a_failure_is_handled(server):
    client, group, cloud = server.client, server.client.group("handled_"), server.app.cloud
    server.aws.faults.die_at_launch()
    with holding(server, "ec2:DescribeInstances"):
        (provider_id,), _ = client.grow(group, 1)
        cloud.record_deletions([instance_id_of(provider_id)])
        eventually(lambda: client.groups() and client.target(group) == 1, "the target to count it")
    cloud.finish_deletions()
    eventually(
        lambda: [found.status.errorInfo.errorCode for found in client.members(group)] == ["LAUNCH_FAILED"]
    )
    assert client.target(group) == 1


def test_a_pool_whose_instances_keep_dying_is_paused(server):
    server.aws.faults.die_at_launch()
    first, second, _ = server.client.groups("doomed_")
    for group in (first, second):
        assert len(open_groups(server, "doomed_")) == 3
        server.client.grow(group, 1)
        server.app.cloud.inventory.refresh_changing()
    assert open_groups(server, "doomed_") == []
    server.app.clock.advance(FORGET_SECONDS)
    assert len(open_groups(server, "doomed_")) == 3
    assert server.client.target(first) == 0


def test_the_target_falls_before_aws_has_terminated_anything(server):
    client, group = server.client, server.client.group("deleting_")
    (kept, *others), _ = client.grow(group, 40)
    with holding(server, "ec2:TerminateInstances"):
        for _ in range(2):
            client.delete(group, *others)
            assert client.target(group) == 1
        states = {each.id: each.status.instanceState for each in client.members(group)}
        assert {states[each] for each in others} == {pb.InstanceStatus.instanceDeleting}
    eventually(lambda: [each.provider_id for each in living(server, "deleting")] == [kept])
    assert server.aws.calls["ec2:TerminateInstances"] < 20
    server.app.cloud.inventory.refresh()
    client.delete(group, *others)
    assert (client.target(group), client.group_of(others[0])) == (1, group)
    assert not any(name.startswith("rpc") for name in server.callers)


def test_a_termination_that_fails_is_retried(server):
    client, group = server.client, server.client.group("stubborn_")
    (provider_id,), _ = client.grow(group, 1)
    server.aws.faults.fail("ec2:TerminateInstances", "OperationNotPermitted", count=1)
    client.delete(group, provider_id)
    eventually(lambda: client.target(group) or not living(server, "stubborn"))
    assert (client.target(group), living(server, "stubborn")) == (0, [])


def test_a_group_deletes_nothing_if_any_node_is_not_its_own(server):
    client, group = server.client, server.client.group("owner_")
    (own,), _ = client.grow(group, 1)
    (other,), _ = client.grow(client.group("other_"), 1)
    created = server.provider.Create(v1.CreateRequest(name="direct", node_pool="owner")).instance.provider_id
    assert client.group_of(created) == client.group_of(own, name="template-node-for-x") == ""
    for foreign in (other, created, ""):
        assert "is not a node of" in str(refusal(lambda each: client.delete(group, own, each), foreign))
    assert (client.target(group), len(living(server, "owner")), len(living(server, "other"))) == (1, 2, 1)


def test_an_instance_that_ends_by_itself_lowers_the_target_and_is_not_replaced(server):
    group = server.client.group("ended_")
    server.client.grow(group, 2)
    server.aws.interrupt("state-change", living(server, "ended")[0].id)
    eventually(lambda: server.client.target(group) == 1)
    assert server.aws.calls["ec2:CreateFleet"] == 1


def test_limits_hold_across_groups_under_concurrent_calls(server):
    groups = list(server.client.groups("limited_"))

    def increase(group):
        with suppress(grpc.RpcError):
            server.client.increase(group, 1)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(increase, groups * 9))
    assert not any(server.client.settled(group)[1] for group in groups)
    assert sum(2 if each.instance_type == "m5.large" else 4 for each in living(server, "limited")) == 22
    assert open_groups(server, "limited_") == []


def test_the_maximum_counts_the_whole_pool_and_what_is_on_its_way(server):
    first, second = server.client.groups("shared_")
    server.provider.Create(v1.CreateRequest(name="outside", node_pool="shared"))
    with holding(server, "ec2:CreateFleet"):
        server.client.increase(first, 3)
        assert [each.maxSize for each in server.client.groups("shared_").values()] == [4, 1]
        error = refusal(lambda delta: server.client.increase(second, delta), 2)
    assert error.status == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "NodePool/shared: spec.limits" in str(error)
