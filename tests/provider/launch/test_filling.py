"""A claim takes as many fleets as it needs: other subnets, on-demand, and again after a passing fault."""

from collections import Counter

import pytest

from tenon.model.errors import NoCapacity, Unavailable
from tests.provider.launch.test_once import SMALL, lag_after_warming, named
from tests.support.cloud import BOTH, World
from tests.support.manifests import class_manifest, pool_manifest

XLARGE = "node.kubernetes.io/instance-type=m5.xlarge"
ZONE_A, ZONE_B = "us-east-1a", "us-east-1b"


@pytest.fixture
def world():
    return World(pool_manifest(requirements=[BOTH], limits={"nodes": 52}))


def bought(launch):
    return Counter(instance.capacity_type for instance in launch.instances)


def lose_the_on_demand_reply(world):
    def on_call(call):
        wanted = call.params.get("TargetCapacitySpecification", {})
        if wanted.get("DefaultTargetCapacityType") == "on-demand" and not lost:
            lost.append(world.aws.faults.lose_replies("ec2:CreateFleet", count=5))

    lost = []
    world.aws.calls.subscribe(on_call)


def test_on_demand_fills_what_spot_lacks_and_all_of_it_stays(world):
    world.aws.faults.no_capacity(capacity_type="spot", remaining=1)
    launch = world.create("a", SMALL, count=50)
    assert (bought(launch), launch.shortfall) == ({"spot": 1, "on-demand": 49}, "")
    world.restart()
    world.run_task("surplus-instances")
    assert {instance.id for instance in world.create("a", SMALL, count=50).instances} == set(
        named(world, "a")
    )
    assert len(world.running()) == 50


@pytest.mark.parametrize("restarts", [False, True], ids=["same server", "after a restart"])
def test_the_second_fleet_launches_once_though_its_reply_is_lost(world, restarts):
    lag_after_warming(world, 20)
    world.aws.faults.no_capacity(capacity_type="spot", remaining=1)
    lose_the_on_demand_reply(world)
    with pytest.raises(Unavailable):
        world.create("a", SMALL, count=50)
    if restarts:
        world.restart()
        with pytest.raises(Unavailable):
            world.create("a", SMALL, count=50)
        world.clock.advance(30)
    assert bought(world.create("a", SMALL, count=50)) == {"spot": 1, "on-demand": 49}
    assert len(named(world, "a")) == 50


def test_a_crash_between_the_fleets_is_made_up_for_by_the_retry(world):
    world.aws.faults.no_capacity(capacity_type="spot", remaining=1)
    world.aws.calls.subscribe(
        lambda _: len(world.running()) == 1 and is_down and world.aws.faults.outage("ec2")
    )
    is_down = True
    with pytest.raises(Unavailable):
        world.create("a", SMALL, count=5)
    is_down = False
    world.aws.faults.clear()
    world.restart()
    world.clock.advance(30)
    assert bought(world.create("a", SMALL, count=5)) == {"spot": 1, "on-demand": 4}


def test_a_shortfall_that_was_answered_grows_no_more_after_a_restart(world):
    world.aws.faults.no_capacity(remaining=2)
    assert "2 of 5" in world.create("a", SMALL, count=5).shortfall
    world.aws.faults.clear()
    world.restart()
    world.clock.advance(30)
    assert len(world.create("a", SMALL, count=5).instances) == len(world.running()) == 2


@pytest.mark.parametrize("launched", [0, 2], ids=["of none", "of some"])
def test_a_throttle_among_a_fleets_errors_is_no_shortage(world, launched):
    world.aws.faults.no_capacity("m5.*", capacity_type="spot")
    world.aws.faults.no_capacity(
        "m6i.*", capacity_type="spot", remaining=launched, code="RequestLimitExceeded"
    )
    with pytest.raises(Unavailable, match="RequestLimitExceeded"):
        world.create("a", SMALL, count=5)
    world.aws.faults.clear()
    assert bought(world.create("a", SMALL, count=5)) == {"spot": 5}
    assert {instance.instance_type for instance in world.running()} == {"m6i.large"}


def add_subnet(world, zone, block):
    vpc = world.ec2.describe_subnets()["Subnets"][0]["VpcId"]
    return world.ec2.create_subnet(VpcId=vpc, AvailabilityZone=zone, CidrBlock=block)["Subnet"]["SubnetId"]


def use_subnets(world, *ids):
    terms = [{"id": subnet_id} for subnet_id in ids]
    world.use(pool_manifest(requirements=[BOTH]), class_manifest(subnetSelectorTerms=terms))


def take_addresses(world, subnet_id, leaving):
    (subnet,) = world.ec2.describe_subnets(SubnetIds=[subnet_id])["Subnets"]
    image = world.running()[0].image_id
    for _ in range(subnet["AvailableIpAddressCount"] - leaving):
        world.ec2.run_instances(
            ImageId=image, InstanceType="m5.large", SubnetId=subnet_id, MinCount=1, MaxCount=1
        )


def test_a_subnet_that_has_filled_gives_way_to_its_neighbour_and_not_to_on_demand(world):
    world.launch("image", SMALL)
    larger, smaller = add_subnet(world, ZONE_A, "10.0.250.0/27"), add_subnet(world, ZONE_A, "10.0.251.0/28")
    use_subnets(world, larger, smaller)
    world.cloud.resolve_classes(world.manifests)
    take_addresses(world, larger, leaving=1)
    launch = world.create("a", SMALL, count=3)
    assert (bought(launch), launch.shortfall) == ({"spot": 3}, "")
    assert Counter(instance.subnet_id for instance in launch.instances) == {larger: 1, smaller: 2}


def test_a_zone_whose_subnets_are_all_full_is_no_capacity(world):
    world.launch("image", SMALL)
    subnets = add_subnet(world, ZONE_A, "10.0.250.0/28"), add_subnet(world, ZONE_A, "10.0.251.0/28")
    use_subnets(world, *subnets)
    for subnet_id in subnets:
        take_addresses(world, subnet_id, leaving=0)
    with pytest.raises(NoCapacity, match="InsufficientFreeAddressesInSubnet"):
        world.launch("a", SMALL)


def test_a_node_goes_where_its_pods_have_addresses_unless_it_must_not(world):
    world.launch("image", SMALL)
    cramped, roomy = add_subnet(world, ZONE_A, "10.0.250.0/28"), add_subnet(world, ZONE_B, "10.0.240.0/21")
    take_addresses(world, cramped, leaving=1)
    use_subnets(world, cramped, roomy)
    assert world.launch("a", XLARGE).capacity["pods"] == 58
    assert {override["SubnetId"] for override in world.offered()} == {roomy}
    assert world.launch("b", f"{XLARGE},topology.kubernetes.io/zone={ZONE_A}").subnet_id == cramped


def test_launches_since_the_subnets_were_read_count_against_them(world):
    use_subnets(world, add_subnet(world, ZONE_A, "10.0.250.0/25"), add_subnet(world, ZONE_B, "10.0.251.0/25"))
    zones = Counter(world.launch(f"n{number}", XLARGE).zone for number in range(4))
    assert zones == {ZONE_A: 2, ZONE_B: 2}


def test_a_profile_that_was_deleted_is_made_again_at_once(world):
    profile, iam = world.truth(world.launch("a", SMALL)).instance_profile, world.user("iam")
    iam.remove_role_from_instance_profile(InstanceProfileName=profile, RoleName="sandbox-node")
    assert world.truth(world.launch("without its role", SMALL)).instance_profile == profile
    iam.remove_role_from_instance_profile(InstanceProfileName=profile, RoleName="sandbox-node")
    iam.delete_instance_profile(InstanceProfileName=profile)
    world.aws.faults.lag_reads(5)
    assert world.truth(world.launch("gone, and then slow to show", SMALL)).instance_profile == profile


def test_a_fleet_that_shows_before_its_answer_is_filled_and_not_sent_again(world):
    world.aws.faults.no_capacity(capacity_type="spot", remaining=1)
    world.aws.faults.slow_fleets(10)
    with pytest.raises(Unavailable):
        world.create("a", SMALL, count=2)
    world.aws.faults.clear()
    world.clock.advance(35)
    world.cloud.inventory.refresh()
    assert bought(world.create("a", SMALL, count=2)) == {"spot": 1, "on-demand": 1}
    assert len(world.running()) == 2
