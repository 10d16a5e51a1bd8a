"""Get, List and Delete, against an EC2 that lags and an account that holds other instances."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tenon.model.errors import InvalidInput, NotFound, Unavailable
from tenon.model.frozen import FrozenMap
from tenon.provider.aws.pacing import MOST_THROTTLED_ATTEMPTS
from tests.support.cloud import World
from tests.support.manifests import class_manifest, pool_manifest

LARGE = "node.kubernetes.io/instance-type=m5.large"


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({}, id="plain"),
        pytest.param({"instanceStorePolicy": "RAID0"}, id="raid0"),
        pytest.param({"alias": "bottlerocket@latest", "kubelet": {"maxPods": 20}}, id="bottlerocket"),
        pytest.param(
            {"kubelet": {"podsPerCore": 2, "systemReserved": {"cpu": "100m"}, "reservedSystemCPUs": "0"}},
            id="kubelet settings",
        ),
        pytest.param(
            {"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "77G"}}]}, id="volume"
        ),
        pytest.param(
            {
                "enclaveOptions": {"enabled": True, "allocator": {"cpus": 2, "memory": "1Gi"}},
                "extendedResources": {"aws.ec2.nitro/nitro_enclaves": 4},
            },
            id="enclaves",
        ),
    ],
)
def test_an_instance_is_as_promised_after_a_restart_without_its_manifests(spec):
    taints = [{"key": "k", "value": "v", "effect": "NoSchedule"}]
    world = World(
        pool_manifest("p", node_class="c", labels={"a": "b"}, taints=taints), class_manifest("c", **spec)
    )
    promised = world.launch("x", "node.kubernetes.io/instance-type=c6gd.xlarge", "p", marks=FrozenMap(m="1"))
    listed = next(t for t in world.cloud.view(world.manifests.classes["c"]).types if t.name == "c6gd.xlarge")
    assert (promised.capacity, promised.allocatable) == (listed.capacity, listed.allocatable)
    world.use()
    world.restart()
    found = world.cloud.get(promised.provider_id)
    told_by_ec2 = {name: getattr(found, name) for name in ("state", "launched_at", "private_dns_name")}
    assert found == replace(promised, **told_by_ec2)


def test_a_new_instance_is_listed_before_ec2_shows_it(world):
    world.launch("warm", LARGE)
    world.aws.faults.lag_reads(60)
    new = world.launch("new", LARGE)
    world.run_task("instances")
    assert world.cloud.get(new.provider_id) in world.cloud.instances()


def test_a_long_list_is_read_whole_and_by_pool():
    world = World(pool_manifest("other"))
    world.create("many", count=450)
    world.launch("one", pool="other")
    world.restart()
    assert (len(world.cloud.instances()), len(world.cloud.instances("other"))) == (451, 1)


def test_delete_succeeds_until_the_instance_is_gone(world):
    instance = world.launch()
    world.cloud.delete(instance.provider_id)
    assert world.running() == world.cloud.instances() == []
    world.clock.advance(120)
    for call in (world.cloud.delete, world.cloud.get):
        with pytest.raises(NotFound):
            call(instance.provider_id)


@pytest.mark.parametrize(
    "untag",
    [
        pytest.param(
            lambda ec2, i: ec2.create_tags(Resources=[i], Tags=[{"Key": "tenon:cluster", "Value": "x"}]),
            id="another cluster's",
        ),
        pytest.param(
            lambda ec2, i: ec2.delete_tags(Resources=[i], Tags=[{"Key": "tenon:format"}]), id="not Tenon's"
        ),
    ],
)
def test_an_instance_that_is_not_ours_is_neither_seen_nor_touched(world, untag):
    instance = world.launch()
    untag(world.ec2, instance.id)
    world.restart()
    with pytest.raises(NotFound):
        world.cloud.delete(instance.provider_id)
    world.run_task("surplus-instances")
    assert (world.cloud.instances(), len(world.running())) == ([], 1)


@pytest.mark.parametrize("provider_id", ["", "i-0123456789abcdef0", "aws:///us-east-1a/*", "gce://a/b/c"])
def test_a_malformed_provider_id_is_refused(world, provider_id):
    with pytest.raises(InvalidInput, match="providerId"):
        world.cloud.delete(provider_id)


@pytest.mark.parametrize(("restarts", "answer"), [(False, Unavailable), (True, NotFound)])
def test_an_instance_deleted_before_it_shows_is_terminated_once_it_does(world, restarts, answer):
    world.launch("warm", LARGE)
    world.aws.faults.lag_reads(20)
    instance = world.launch("new", LARGE)
    if restarts:
        world.restart()
    with pytest.raises(answer):
        world.cloud.delete(instance.provider_id)
    world.clock.advance(21)
    world.run_task("instances")
    world.run_task("surplus-instances")
    assert [each.tags["tenon:name"] for each in world.running()] == ["warm"]


def test_a_delete_cut_short_by_a_crash_is_finished(world):
    instance = world.launch()
    world.aws.faults.throttle("ec2:TerminateInstances", count=MOST_THROTTLED_ATTEMPTS)
    with pytest.raises(Unavailable):
        world.cloud.delete(instance.provider_id)
    world.restart()
    world.run_task("surplus-instances")
    assert world.running() == []


def test_concurrent_deletes_each_get_their_own_answer(world):
    old = world.create("old", LARGE, count=30).instances
    world.aws.faults.lag_reads(60)
    unseen = world.launch("unseen", LARGE)

    def deleted(instance):
        try:
            world.cloud.delete(instance.provider_id)
        except Unavailable:
            return False
        return True

    with ThreadPoolExecutor(31) as callers:
        answers = list(callers.map(deleted, [*old[:15], unseen, *old[15:]]))
    assert answers == [True] * 15 + [False] + [True] * 15
    assert [each.id for each in world.running()] == [unseen.id]


def test_a_failed_listing_keeps_the_last_one(world):
    instance = world.launch()
    world.clock.advance(600)
    world.aws.faults.throttle("ec2:DescribeInstances", count=MOST_THROTTLED_ATTEMPTS)
    with pytest.raises(Unavailable):
        world.run_task("instances")
    assert world.cloud.instances() == [instance]


def test_more_new_instances_than_one_filter_takes_are_followed(world):
    world.create("many", LARGE, count=201)
    world.run_task("changing-instances")
    assert {each.state for each in world.cloud.instances()} == {"running"}


def test_a_name_too_long_for_a_filter_once_escaped_is_found(world):
    unaware = world.cloud
    world.restart()
    launched = world.launch("*" * 253, LARGE)
    unaware.inventory.refresh_name(launched.name)
    assert [each.id for each in unaware.instances()] == [launched.id]


def test_once_ec2_drops_them_a_deleted_instance_is_forgotten_sooner_than_one_that_others_ended(world):
    deleted, ended = world.create(count=2).instances
    world.cloud.delete(deleted.provider_id)
    world.aws.interrupt("state-change", ended.id)
    for seconds, kept in (
        (60, {deleted.id, ended.id}),
        (3530, {deleted.id, ended.id}),
        (60, {ended.id}),
        (300, set()),
    ):
        world.clock.advance(seconds)
        world.run_task("instances")
        assert {record.instance.id for record in world.cloud.inventory.records()} == kept
