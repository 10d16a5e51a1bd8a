"""What the last leader sent, while EC2's reads lag."""

import math

import pytest

from tenon.model import deadlines
from tenon.model.errors import AccessDenied, LimitExceeded, NameUsed, NoCapacity, Unavailable
from tests.provider.launch.test_once import SMALL, lag_after_warming, lose_the_reply, named
from tests.support.clock import FakeClock
from tests.support.cloud import BOTH, World
from tests.support.manifests import pool_manifest, requirement


@pytest.fixture
def world():
    return World(pool_manifest(requirements=[BOTH]))


@pytest.fixture
def full_unseen():
    """A pool that the last leader filled, and of which EC2 shows one instance."""
    world = World(
        pool_manifest(limits={"nodes": 6}), pool_manifest("other", limits={"nodes": 6}), clock=FakeClock()
    )
    world.launch("warm", SMALL)
    world.aws.faults.lag_reads(20)
    world.create("first", SMALL, count=5)
    world.restart()
    return world


def test_a_limit_holds_across_a_restart(full_unseen):
    with pytest.raises(Unavailable, match="retry in 30 s"):
        full_unseen.create("second", SMALL, count=5)
    full_unseen.clock.advance(30)
    with pytest.raises(LimitExceeded):
        full_unseen.create("second", SMALL, count=5)
    assert len(full_unseen.running()) == 6


def test_a_caller_with_time_waits_for_the_last_leaders_launches(full_unseen):
    with deadlines.enforced_by(lambda: None, math.inf), pytest.raises(LimitExceeded):
        full_unseen.create("second", SMALL, count=5)


def test_a_pool_that_has_not_launched_lately_does_not_wait(full_unseen):
    full_unseen.aws.faults.clear()
    assert full_unseen.launch("second", SMALL, pool="other").node_pool == "other"


def test_a_launch_in_doubt_keeps_its_room_until_a_listing_would_show_it():
    world = World(pool_manifest(limits={"nodes": 1}))
    lose_the_reply(world)
    world.clock.advance(600)
    with pytest.raises(LimitExceeded):
        world.launch("b", SMALL)
    assert len(world.running()) == 1


def test_empty_fleets_from_before_a_restart_are_not_news(world):
    world.aws.faults.no_capacity()
    for _ in range(3):
        with pytest.raises(NoCapacity):
            world.launch("a", SMALL)
        world.clock.advance(181)
    world.aws.faults.clear()
    world.restart()
    with pytest.raises(Unavailable):
        world.launch("a", SMALL)
    assert world.launch("new", SMALL).capacity_type == "spot"
    world.clock.advance(30)
    assert world.launch("a", SMALL).capacity_type == "spot"


def test_the_answer_to_a_repeated_request_closes_no_offering(world):
    world.aws.faults.no_capacity()
    lose_the_reply(world)
    world.aws.faults.clear()
    assert world.launch("a", SMALL).capacity_type == "spot"


@pytest.mark.parametrize("restarts", [False, True], ids=["same server", "after a restart"])
def test_a_name_that_ec2_has_forgotten_launches_anew(world, restarts):
    dead = world.launch("a", SMALL)
    world.cloud.delete(dead.provider_id)
    world.run_task("instances")
    with pytest.raises(NameUsed):
        world.launch("a", SMALL)
    world.clock.advance(3700)
    world.run_task("instances")
    if restarts:
        world.restart()
        world.clock.advance(30)
    assert [world.launch("a", SMALL).id] == named(world, "a") != [dead.id]


def test_a_fleet_in_progress_is_in_doubt_and_not_refused():
    world = World(pool_manifest(requirements=[BOTH], limits={"nodes": 3}))
    lag_after_warming(world, 20)
    world.aws.faults.slow_fleets(10)
    with pytest.raises(Unavailable) as caught:
        world.launch("a", SMALL)
    assert caught.value.reason == "LAUNCH_IN_DOUBT"
    with pytest.raises(LimitExceeded):
        world.launch("b", SMALL)
    world.clock.advance(10)
    assert [world.launch("a", SMALL).id] == named(world, "a")


def test_a_refusal_of_a_retry_leaves_the_first_try_in_doubt(world):
    lag_after_warming(world, 20)
    world.clock.advance(100)
    world.aws.faults.lose_replies("ec2:CreateFleet", count=1)
    world.aws.calls.subscribe(lambda _: named(world, "a") and not refused and refuse())
    refused = []

    def refuse():
        refused.append(world.aws.faults.deny("ec2:CreateFleet"))

    with pytest.raises(AccessDenied):
        world.launch("a", SMALL)
    world.aws.faults.clear("denied")
    with pytest.raises(Unavailable):
        world.launch("a", SMALL)
    assert len(named(world, "a")) == 1


def test_a_name_in_doubt_is_forgotten_once_it_has_settled_and_still_launches_once(world):
    lose_the_reply(world)
    assert world.cloud.is_in_doubt("a")
    world.clock.advance(700)
    world.run_task("launch-names")
    assert not world.cloud.is_in_doubt("a")
    assert [world.launch("a", SMALL).id] == named(world, "a")


def test_a_spot_warning_waits_out_the_whole_settle_window_and_no_longer_than_the_lag():
    world = World(
        pool_manifest(requirements=[BOTH, requirement("kubernetes.io/os", "linux")]), settle_seconds=120
    )
    lag_after_warming(world, 75)
    hidden = world.launch("a", SMALL)
    world.restart()
    poller = world.cloud.open_queue("sandbox")
    world.aws.interrupt("spot-interruption", hidden.id)
    for _ in range(16):
        assert poller.ledger.pending() == []
        for step in (poller.receive, poller.delete):
            step(0)
        poller.look_up()
        poller.keep_hidden()
        world.clock.advance(5)
    assert [found.instance.id for found in poller.ledger.pending()] == [hidden.id]
