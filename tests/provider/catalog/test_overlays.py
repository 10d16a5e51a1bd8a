import pytest

from tenon.model import labels
from tenon.model.frozen import FrozenMap
from tenon.model.quantity import GI, MEMORY
from tenon.nodegroups.groups.layout import Planner
from tenon.server.services.instance_types import InstanceTypes
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.cloud import World
from tests.support.manifests import overlay_manifest, pool_manifest, requirement

FUSE = "example.com/fuse"
M5, SPOT = requirement(labels.FAMILY, "m5"), requirement(labels.CAPACITY_TYPE, "spot")
TWO_TYPES = pool_manifest(requirements=[requirement(labels.INSTANCE_TYPE, "m5.large", "m6i.large")])
PRICES = FrozenMap({"m5.large": 0.1, "m6i.large": 0.2})


def listed(name, *overlays):
    world = World(*overlays)
    return world.cloud.view(world.manifests.bind("default")[1]).named(name)


def test_the_heaviest_overlay_that_matches_an_offering_prices_it():
    found = listed(
        "m5.large",
        overlay_manifest("all", price="3"),
        overlay_manifest("zone", requirement(labels.ZONE, "us-east-1a"), price="2", weight=5),
        overlay_manifest("spot", SPOT, price="1", weight=9),
        overlay_manifest("arm", requirement(labels.ARCH, "arm64"), price="9", weight=99),
        overlay_manifest("device", capacity={FUSE: 1}, weight=99),
    )
    prices = {(o.zone[-1], o.capacity_type): o.price_per_hour for o in found.offerings if o.zone[-1] in "ab"}
    assert prices == {("a", "spot"): 1, ("b", "spot"): 1, ("a", "on-demand"): 2, ("b", "on-demand"): 3}
    assert not any(offering.price_is_estimate for offering in found.offerings)


def test_an_adjusted_estimate_is_still_an_estimate():
    found = listed("m5.large", overlay_manifest("a", priceAdjustment="-10%"))
    assert {offering.price_is_estimate for offering in found.offerings} == {True}


def test_each_resource_has_its_own_winner():
    found = listed(
        "m5.large",
        overlay_manifest("light", capacity={FUSE: 1, "a.io/b": 2, "nvidia.com/gpu": 4}),
        overlay_manifest("heavy", capacity={FUSE: 8}, weight=2),
    )
    assert [found.allocatable[name] for name in (FUSE, "a.io/b", "nvidia.com/gpu")] == [8, 2, 0]


def test_hugepages_come_out_of_memory():
    found = listed("m5.large", overlay_manifest("a", capacity={"hugepages-2Mi": "1Gi"}))
    assert found.allocatable[MEMORY] == listed("m5.large").allocatable[MEMORY] - GI
    assert (
        "hugepages" in listed("m5.large", overlay_manifest("a", capacity={"hugepages-2Mi": "8Gi"})).unsuitable
    )


@pytest.mark.parametrize("pool", ["default", ""])
def test_listings_have_overlays(pool):
    world = World(overlay_manifest("a", M5, price="7", capacity={FUSE: 8}), families=("m5",))
    answer = InstanceTypes(world.cloud).answer(pb.GetInstanceTypesRequest(node_pool=pool), world.manifests)
    types = pb.GetInstanceTypesResponse.FromString(answer).instance_types
    assert {(t.allocatable[FUSE], o.price_per_hour) for t in types for o in t.offerings} == {("8", 7)}


@pytest.mark.parametrize(
    ("capacity_type", "options", "strategy"),
    [
        ("on-demand", "OnDemandOptions", "prioritized"),
        ("spot", "SpotOptions", "capacity-optimized-prioritized"),
    ],
)
def test_a_launch_goes_by_overlaid_prices(capacity_type, options, strategy):
    world = World(TWO_TYPES, overlay_manifest("a", M5, priceAdjustment="+400%"), prices=PRICES)
    assert world.launch(selector=f"{labels.CAPACITY_TYPE}={capacity_type}").instance_type == "m6i.large"
    assert world.fleets()[-1][options] == {"AllocationStrategy": strategy}


@pytest.mark.parametrize("requirements", [[], [M5]], ids=["on every type", "on one type"])
def test_an_instance_keeps_its_overlaid_capacity_and_does_not_drift(requirements):
    world = World(TWO_TYPES, overlay_manifest("a", *requirements, capacity={FUSE: 8}), prices=PRICES)
    first = world.launch()
    world.use(TWO_TYPES)
    world.restart()
    assert world.launch(resources={FUSE: 8}).id == first.id
    assert world.cloud.get(first.provider_id).allocatable[FUSE] == 8
    assert world.cloud.drift(first.provider_id, world.manifests) == ""


def groups(*overlays):
    world = World(TWO_TYPES, *overlays)
    return Planner(world.cloud, 100, False).layout(world.manifests).groups


def test_a_price_changes_no_group_id():
    repriced = groups(overlay_manifest("a", price="7"))
    assert repriced.keys() == groups().keys()
    assert {group.price_per_hour for group in repriced.values()} == {7}


def test_types_with_a_device_have_groups_of_their_own():
    found = groups(overlay_manifest("a", M5, capacity={FUSE: 8})).values()
    promised = {(*(t.name for t in group.types), group.template.allocatable[FUSE]) for group in found}
    assert promised == {("m5.large", 8), ("m6i.large", 0)}
    assert all(group.manifests.bind("default")[1].overlays for group in found)


def test_pools_that_share_a_class_do_not_share_an_overlay():
    world = World(
        pool_manifest("other"),
        overlay_manifest("a", requirement(labels.NODE_POOL, "other"), capacity={FUSE: 8}),
    )
    views = [world.cloud.view(world.manifests.bind(pool)[1]) for pool in ("default", "other", "default")]
    assert [view.named("m5.large").capacity[FUSE] for view in views] == [0, 8, 0]
