"""Node groups for reservations, placement groups, EFA and dedicated hardware."""

from dataclasses import replace

import pytest

from tenon.model import labels
from tenon.model.instances import Claim
from tenon.model.quantity import EFA
from tenon.nodegroups.groups.layout import Planner
from tenon.nodegroups.scaling.increases import Increase
from tenon.nodegroups.scaling.snapshot import GroupSnapshot, GroupState
from tenon.nodegroups.supply import offers_of
from tenon.sandbox.reserving import Wanted, reserve
from tests.server.autoscaler.test_pinning import needs
from tests.support.cloud import World
from tests.support.manifests import class_manifest, pool_manifest, requirement

POOL = pool_manifest(requirements=[requirement(labels.CAPACITY_TYPE, "reserved", "on-demand")])


def layout_of(world, *pending):
    return Planner(world.cloud, 300, patches_nodes=True).layout(world.manifests, pending)


def grow(world, group, count=1):
    return world.cloud.create(group.claim(Claim(group.id, "default", count=count)), group.manifests).instances


def test_a_reservation_adds_a_group_that_can_grow_by_its_free_slots_and_changes_no_other():
    world = World(POOL)
    usual = layout_of(world).groups.keys()
    reservation = reserve(world.ec2, Wanted("g5.2xlarge", "us-east-1b", 3))
    world.use(POOL, class_manifest(capacityReservationSelectorTerms=[{"id": reservation}]))
    planner = Planner(world.cloud, 300, patches_nodes=True)
    groups = planner.layout(world.manifests).groups
    (group,) = (groups[key] for key in groups.keys() - usual)
    assert (group.id.split("_")[1], group.price_per_hour) == ("reserved", 0)
    assert group.template.labels[labels.RESERVATION_ID] == reservation

    def status(*increases):
        return GroupSnapshot(planner.layout(world.manifests), world.cloud.all_instances(), increases).named(
            group.id
        )

    assert status(Increase("coming", 0, group, ()).grown(2, group)).room == 1
    assert {own.reservation_id for own in grow(world, group, 3)} == {reservation}
    assert (status().state, status().max_size) == (GroupState.EXHAUSTED, 3)


def test_each_partition_has_groups_and_a_spread_groups_shapes_share_its_room():
    small = pool_manifest(requirements=[requirement(labels.INSTANCE_TYPE, "m5.large", "m5.xlarge")])
    world = World(small, class_manifest(placementGroupSelector={"name": "sandbox-partition"}))
    groups = layout_of(world).groups.values()
    assert {group.template.labels[labels.PARTITION] for group in groups} == {"1", "2", "3"}
    third = next(group for group in groups if group.template.labels[labels.PARTITION] == "3")
    assert {own.labels[labels.PARTITION] for own in grow(world, third, 2)} == {"3"}

    world.use(small, class_manifest(placementGroupSelector={"name": "sandbox-spread"}))
    first = next(iter(layout_of(world).groups.values()))
    grow(world, first, 4)
    listed = GroupSnapshot(layout := layout_of(world), world.cloud.all_instances())
    rooms = {(group.zone == first.zone, listed.named(key).room) for key, group in layout.groups.items()}
    assert rooms == {(True, 3), (False, 7)}


@pytest.mark.parametrize(
    ("pod", "has_it"),
    [
        (needs(**{EFA: 1}), lambda node: node.capacity[EFA] > 0),
        (needs({labels.TENANCY: "dedicated"}), lambda node: node.labels[labels.TENANCY] == "dedicated"),
    ],
    ids=["efa", "dedicated"],
)
def test_a_pod_gets_groups_with_what_it_asks_for_which_outlive_a_restart(pod, has_it):
    world = World(POOL)
    assert not any(map(pod.is_served_by, layout_of(world).groups.values()))
    group = next(filter(pod.is_served_by, layout_of(world, pod).groups.values()))
    (instance,) = grow(world, group)
    assert has_it(instance)
    assert has_it(group.template)
    world.restart()
    groups = layout_of(world).groups
    assert groups[group.id].template == group.template
    assert world.cloud.drift(instance.provider_id, world.manifests) == ""
    # Its node can then be rolled.
    (offer,) = offers_of(list(groups.values()))
    assert any(has_it(replace(kind, capacity=kind.allocatable)) for kind in offer.instance_types)


def test_a_class_with_efa_interfaces_has_them_in_every_group():
    interfaces = [
        {"networkCardIndex": 0, "deviceIndex": index, "interfaceType": kind}
        for index, kind in enumerate(("interface", "efa-only"))
    ]
    groups = layout_of(World(POOL, class_manifest(networkInterfaces=interfaces))).groups.values()
    assert {group.template.allocatable[EFA] for group in groups} == {1}
