"""A name launches once, whatever happens to the call, the reply or the server."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenon.model.errors import NameUsed, NoCapacity, Unavailable
from tenon.provider.aws.pacing import MOST_THROTTLED_ATTEMPTS
from tenon.provider.launch.attempts import Attempts
from tests.support.cloud import BOTH, World
from tests.support.manifests import pool_manifest

SMALL = "node.kubernetes.io/instance-type in (m5.large,m6i.large)"
ON_DEMAND = f"{SMALL},karpenter.sh/capacity-type=on-demand"


@pytest.fixture
def world():
    return World(pool_manifest(requirements=[BOTH]))


def lag_after_warming(world, seconds):
    """New templates lag too, and waiting for them would let the instance show."""
    for kind in ("spot", "on-demand"):
        world.launch(f"warm {kind}", f"{SMALL},karpenter.sh/capacity-type={kind}")
    world.aws.faults.lag_reads(seconds)


def named(world, name):
    return [instance.id for instance in world.running() if instance.tags["tenon:name"] == name]


def lose_the_reply(world, name="a", selector=SMALL, **fields):
    world.aws.faults.lose_replies("ec2:CreateFleet", count=5)
    with pytest.raises(Unavailable):
        world.create(name, selector, **fields)


def test_a_repeated_name_gets_its_instance_without_a_call(world):
    first = world.launch()
    world.aws.calls.reset()
    assert world.launch() == first
    assert not world.aws.calls.counts()


def test_concurrent_calls_share_one_instance(world):
    with ThreadPoolExecutor(16) as callers:
        ids = set(callers.map(lambda _: world.launch().id, range(16)))
    assert ids == {instance.id for instance in world.running()}
    assert len(ids) == 1


def test_a_retry_after_lost_replies_finds_the_instance_though_the_offerings_changed(world):
    lag_after_warming(world, 20)
    lose_the_reply(world)
    world.cloud.catalog.unavailable.mark_capacity_type("spot")
    assert [world.launch("a", SMALL).id] == named(world, "a")


def test_a_changed_claim_does_not_launch_the_throttled_one_before_it(world):
    world.aws.faults.throttle("ec2:CreateFleet", count=MOST_THROTTLED_ATTEMPTS)
    with pytest.raises(Unavailable):
        world.create("a", SMALL)
    assert [world.launch("a", "kubernetes.io/arch=arm64").id] == named(world, "a")


def test_a_changed_claim_after_lost_replies_launches_nothing_more(world):
    lag_after_warming(world, 20)
    lose_the_reply(world)
    with pytest.raises(Unavailable):
        world.launch("a", ON_DEMAND)
    world.clock.advance(21)
    with pytest.raises(NameUsed):
        world.launch("a", ON_DEMAND)
    assert len(named(world, "a")) == 1


@pytest.mark.parametrize("is_changed", [False, True], ids=["the same offerings", "other offerings"])
def test_after_a_crash_a_name_is_in_doubt_until_its_instance_shows(world, is_changed):
    lag_after_warming(world, 20)
    first = world.launch("a", SMALL)
    world.restart()
    if is_changed:
        world.cloud.catalog.unavailable.mark_capacity_type("spot")
    with pytest.raises(Unavailable) as caught:
        world.launch("a", SMALL)
    assert caught.value.reason == "LAUNCH_IN_DOUBT"
    world.clock.advance(21)
    assert [world.launch("a", SMALL).id] == [first.id] == named(world, "a")


def test_a_name_whose_fleets_were_empty_before_a_crash_launches_after_the_settle_window(world):
    world.aws.faults.no_capacity()
    with pytest.raises(NoCapacity):
        world.launch("a", SMALL)
    world.aws.faults.clear()
    world.restart()
    with pytest.raises(Unavailable):
        world.launch("a", "node.kubernetes.io/instance-type=m7g.large")
    world.clock.advance(31)
    assert world.launch("a", "node.kubernetes.io/instance-type=m7g.large").instance_type == "m7g.large"
    assert len(world.running()) == 1


def test_a_name_that_met_no_capacity_can_be_tried_again_at_once(world):
    world.aws.faults.no_capacity("m5.*")
    with pytest.raises(NoCapacity):
        world.launch("a", "node.kubernetes.io/instance-type=m5.large")
    assert world.launch("a", SMALL).instance_type == "m6i.large"


def test_an_instance_that_outlasts_the_settle_window_unseen_is_reaped_in_favour_of_the_told_one(world):
    lag_after_warming(world, 100)
    lose_the_reply(world)
    world.restart()
    with pytest.raises(Unavailable):
        world.launch("a", ON_DEMAND)
    world.clock.advance(31)
    told = world.launch("a", ON_DEMAND)
    assert len(named(world, "a")) == 2
    world.clock.advance(100)
    world.run_task("instances")
    world.run_task("surplus-instances")
    assert named(world, "a") == [told.id]


@pytest.mark.parametrize("restarts", [False, True], ids=["same server", "after a restart"])
def test_a_name_whose_instance_is_gone_is_used_up(world, restarts):
    world.cloud.delete(world.launch().provider_id)
    if restarts:
        world.restart()
    with pytest.raises(NameUsed, match="terminated"):
        world.launch()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        pytest.param({"pool": "other"}, "of NodePool default", id="another pool"),
        pytest.param({"selector": "kubernetes.io/arch=arm64"}, "requirements", id="unmet requirements"),
        pytest.param({"resources": {"cpu": 16}}, "too small", id="more resources"),
        pytest.param({"count": 2}, "count of 1", id="another count"),
    ],
)
def test_a_name_does_not_answer_for_a_claim_that_its_instance_fails(world, change, problem):
    world.launch("a", SMALL)
    with pytest.raises(NameUsed, match=problem):
        world.create("a", **change)
    assert len(world.running()) == 1


def test_a_name_keeps_its_instance_after_its_pool_is_removed(world):
    world.use(pool_manifest("old"))
    first = world.launch(pool="old")
    world.use()
    assert world.launch(pool="old") == first


def test_wildcards_in_a_name_match_no_other_name(world):
    world.launch("ab")
    assert world.launch("a*").id != world.launch("ab").id


def test_tokens_are_those_that_earlier_releases_used():
    assert (
        Attempts(number=1).token("prod", "web-1")
        == "cd2c648cdffc951bc0e3aef4ec6abbcd36aa9714b425c329256d39508960ce3c"
    )


@pytest.mark.parametrize("seed", range(4))
def test_names_launch_once_under_random_faults_and_crashes(world, seed):
    dice, told = random.Random(seed), {}
    lag_after_warming(world, 25)
    for _ in range(60):
        name = f"n{dice.randrange(12)}"
        world.aws.faults.clear()
        world.aws.faults.lag_reads(25)
        match dice.randrange(8):
            case 0:
                world.restart()
            case 1 | 2:
                world.aws.faults.lose_replies("ec2:CreateFleet", count=5)
            case 3:
                world.aws.faults.no_capacity(capacity_type="spot", zone=f"*{dice.choice('abc*')}")
            case 4:
                world.clock.advance(dice.choice([5, 40, 200]))
        try:
            answer = world.launch(name, SMALL).id
        except (Unavailable, NoCapacity):
            continue
        assert told.setdefault(name, answer) == answer
    names = [instance.tags["tenon:name"] for instance in world.running()]
    assert len(names) == len(set(names)) > 6
