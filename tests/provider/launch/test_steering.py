"""Spot launches keep out of pools that keep being reclaimed."""

import itertools

import pytest

from tenon.model import labels
from tenon.model.frozen import FrozenMap
from tenon.provider.spot.scores import ACTION, MOST_A_DAY
from tenon.sandbox import seed
from tenon.sandbox.ec2 import spot_scores
from tenon.sandbox.faults import ScarceSpot
from tests.support.clock import FakeClock
from tests.support.cloud import BOTH, World
from tests.support.manifests import pool_manifest, requirement

A, B, C = seed.ZONES
PRICES = FrozenMap({"m5.large": 0.100, "m6i.large": 0.105, "m8i.large": 0.150})
IN_A = f"{labels.ZONE}={A}"
_names = (f"n{number}" for number in itertools.count())


def market(*requirements, **settings):
    pool = pool_manifest(requirements=[BOTH, *requirements])
    return World(pool, families=("m5", "m6i", "m8i"), clock=FakeClock(), **{"prices": PRICES} | settings)


def launch(world, selector=IN_A):
    instance = world.launch(next(_names), selector)
    return instance.instance_type, instance.capacity_type


def reclaim(world, count, of=None, kind="m5.large"):
    """With no queue, so that only EC2's listing tells."""
    selector = f"{IN_A},{labels.INSTANCE_TYPE}={kind}"
    instances = world.create(next(_names), selector, count=of or count).instances
    world.clock.advance(4 * 3600)
    for instance in instances[:count]:
        world.aws.interrupt("spot-interruption", instance.id)
        world.aws.interrupt("state-change", instance.id)
    world.cloud.refresh_instances()
    world.run_task("spot-risks")


@pytest.mark.parametrize(
    ("reclaims", "of", "margin", "chosen"),
    [
        pytest.param(2, 2, 0.1, "m6i.large", id="twice is a pattern"),
        pytest.param(1, 1, 0.1, "m5.large", id="once is chance"),
        pytest.param(2, 100, 0.1, "m5.large", id="a large pool is not blamed for its size"),
        pytest.param(2, 2, 0.04, "m5.large", id="the calm pool costs more than the margin"),
        pytest.param(2, 2, 0, "m5.large", id="turned off"),
    ],
)
def test_a_launch_pays_up_to_the_margin_to_avoid_a_pool(reclaims, of, margin, chosen):
    world = market(spot_margin=margin)
    reclaim(world, reclaims, of)
    assert launch(world) == (chosen, "spot")
    assert bool(world.aws.calls[ACTION]) == bool(margin and of > reclaims)


def test_the_memory_outlives_a_restart_and_then_fades():
    world = market()
    reclaim(world, 2)
    world.restart()
    assert launch(world)[0] == "m6i.large"
    world.clock.advance(3 * 3600)
    world.run_task("spot-risks")
    assert launch(world)[0] == "m5.large"


def test_warnings_count_after_a_restart_though_tenon_ended_the_instances():
    world = market()
    instances, poller = world.create("a", IN_A, count=2).instances, world.cloud.open_queue("sandbox")
    world.aws.interrupt_many("spot-interruption", [own.id for own in instances])
    poller.receive(0)
    poller.ledger.acknowledge([found.notice.id for found in poller.ledger.pending()])
    poller.save(0)
    for instance in instances:
        world.cloud.delete(instance.provider_id)
    world.restart()
    assert launch(world)[0] == "m6i.large"


def test_the_risky_pool_is_still_tried_before_on_demand():
    world = market()
    reclaim(world, 2)
    world.aws.faults.no_capacity("m[68]i.*", capacity_type="spot")
    assert launch(world) == ("m5.large", "spot")
    assert [
        fleet["TargetCapacitySpecification"]["DefaultTargetCapacityType"] for fleet in world.fleets()[-2:]
    ] == ["spot"] * 2
    world.aws.faults.no_capacity(capacity_type="spot")
    assert launch(world) == ("m5.large", "on-demand")


def test_min_values_comes_first():
    world = market()
    reclaim(world, 2)
    world.use(
        pool_manifest(requirements=[BOTH, requirement(labels.INSTANCE_TYPE, *PRICES) | {"minValues": 3}])
    )
    launch(world)
    assert world.offered_types() == set(PRICES)


@pytest.mark.parametrize(("scarce", "zones"), [(A, {B, C}), ("*", {A, B, C})])
def test_a_zone_that_scores_low_is_left_out_if_another_is_better(scarce, zones):
    world = market()
    launch(world)
    world.aws.faults.inject(ScarceSpot(zone=scarce))
    world.run_task("spot-risks")
    launch(world, "")
    assert {own["AvailabilityZone"] for own in world.offered()} == zones


def test_no_score_is_asked_for_fewer_than_three_kinds():
    world = World(pool_manifest(requirements=[BOTH]), families=("m5", "m5d", "m5n", "m6i"))
    launch(world)
    world.run_task("spot-risks")
    assert world.aws.calls[ACTION] == 0


@pytest.mark.parametrize(("quota", "asked", "repeated"), [(10, MOST_A_DAY, MOST_A_DAY), (2, 3, 2)])
def test_scores_keep_to_the_days_quota(monkeypatch, quota, asked, repeated):
    monkeypatch.setattr(spot_scores, "MOST_CONFIGURATIONS", quota)
    families = tuple(kind + rest for kind in "mr" for rest in ("5", "6i", "6a"))
    world = World(pool_manifest(requirements=[BOTH]), families=families, clock=FakeClock())
    for kind, size in itertools.product("mr", ("large", "xlarge", "2xlarge", "4xlarge", "8xlarge")):
        launch(world, f"{IN_A},{labels.INSTANCE_TYPE}={kind}5.{size}")
    for seconds, calls in ((0, asked), (30, asked), (900, asked + repeated)):
        world.clock.advance(seconds)
        world.run_task("spot-risks")
        assert world.aws.calls[ACTION] == calls
    assert len({tuple(call.params["InstanceTypes"]) for call in world.aws.calls.recent(ACTION)}) == asked
