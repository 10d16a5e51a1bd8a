"""With more classes than any fixed cache holds, work is done once, and again only for what changes."""

from collections import Counter

import pytest

from tenon.model.instance_types import CapacityPool
from tenon.model.quantity import GI, MEMORY, Resources
from tenon.nodegroups.groups.layout import Planner
from tenon.provider import sharing_lookups
from tenon.provider.catalog.views import Estimates
from tenon.provider.launch import fleet_requests
from tenon.provider.launch.template_specs import TemplateGrouping
from tests.server.autoscaler.pools import ZONE, pool_of, wide_pool
from tests.support.cloud import World
from tests.support.manifests import class_manifest, make_class

CLASSES = 300
TYPES = ("m5.large", "m6i.large", "m5.xlarge")


@pytest.fixture
def world():
    objects = [
        manifest
        for number in range(CLASSES)
        for manifest in (
            class_manifest(f"class-{number}", kubelet={"maxPods": 10 + number}),
            pool_of(f"pool-{number}", *TYPES, node_class=f"class-{number}"),
        )
    ]
    found = World(*objects)
    found.aws.calls.reset()
    assert found.cloud.resolve_classes(found.manifests) == []
    return found


@pytest.fixture
def built(monkeypatch):
    """How often each type has been built, by class and type."""
    counts, build = Counter(), Estimates.build

    def spy(estimates, name, observation):
        counts[estimates.inputs.node_class.name, name] += 1
        return build(estimates, name, observation)

    monkeypatch.setattr(Estimates, "build", spy)
    return counts


def planner_of(world):
    return Planner(world.cloud, 5000, patches_nodes=False)


def contents(layout):
    return {key: (group.types, group.template) for key, group in layout.groups.items()}, layout.problems


def remade(before, after):
    assert before.groups.keys() == after.groups.keys()
    return [group for key, group in after.groups.items() if group is not before.groups[key]]


def observe(world, instance, capacity=0, allocatable=0):
    amounts = Resources({MEMORY: capacity}), Resources({MEMORY: allocatable})
    world.cloud.catalog.observe([world.cloud.node_report(instance.id, *amounts)])


def test_classes_with_equal_selectors_share_their_lookups_in_each_pass(world):
    for _ in range(2):
        calls = world.aws.calls.counts()
        assert (
            calls["ec2:DescribeSubnets"] == calls["ec2:DescribeSecurityGroups"] == calls["iam:GetRole"] == 1
        )
        assert calls["ssm:GetParameter"] == 5
        world.aws.calls.reset()
        world.run_task("classes")


def test_a_pool_builds_only_the_types_that_it_allows(world, built):
    planner_of(world).layout(world.manifests)
    assert {name: count for (owner, name), count in built.items() if owner == "class-7"} == dict.fromkeys(
        TYPES, 1
    )


def test_a_second_layout_builds_and_asks_nothing_whatever_inline_classes_came_between(world, built):
    planner = planner_of(world)
    first = planner.layout(world.manifests)
    world.run_task("classes")
    with sharing_lookups():
        for number in range(CLASSES):
            world.cloud.view(make_class(f"inline-{number}"))
    built.clear()
    world.aws.calls.reset()
    assert planner.layout(world.manifests) is first
    assert not built
    assert not world.aws.calls.counts()


def test_a_shortage_remakes_only_the_groups_of_its_offering(world, built):
    planner = planner_of(world)
    before = planner.layout(world.manifests)
    built.clear()
    world.cloud.catalog.unavailable.mark(CapacityPool("m5.xlarge", ZONE, "on-demand"))
    groups = remade(before, planner.layout(world.manifests))
    assert len(groups) >= CLASSES
    assert all("m5.xlarge" in {member.name for member in group.types} for group in groups)
    assert not built


def test_launches_group_a_pools_templates_once_while_shortages_come_and_go(monkeypatch):
    made = []
    monkeypatch.setattr(
        fleet_requests, "TemplateGrouping", lambda *inputs: made.append(inputs) or TemplateGrouping(*inputs)
    )
    world = World()
    for name in TYPES:
        world.cloud.catalog.unavailable.mark(CapacityPool(name, ZONE, "on-demand"))
        world.launch(name)
    assert len(made) == 1


def test_a_nodes_allocatable_rebuilds_one_type_of_one_class(world, built):
    planner = planner_of(world)
    instance = world.launch(pool="pool-7", selector="node.kubernetes.io/instance-type=m5.xlarge")
    before, other = planner.layout(world.manifests), world.cloud.view(world.manifests.classes["class-8"])
    built.clear()
    observe(world, instance, allocatable=10 * GI)
    (group,) = remade(before, planner.layout(world.manifests))
    assert group.template.allocatable[MEMORY] == 10 * GI
    assert built == {("class-7", "m5.xlarge"): 1}
    assert world.cloud.view(world.manifests.classes["class-8"]) is other


def test_a_nodes_capacity_rebuilds_one_type_of_each_class(world, built):
    planner = planner_of(world)
    instance = world.launch(pool="pool-7", selector="node.kubernetes.io/instance-type=m5.xlarge")
    planner.layout(world.manifests)
    built.clear()
    observe(world, instance, capacity=12 * GI)
    planner.layout(world.manifests)
    assert built == {(name, "m5.xlarge"): 1 for name in world.manifests.classes}


def test_a_layout_that_follows_changes_is_the_one_that_would_be_made_afresh():
    greedy = class_manifest("greedy", kubelet={"systemReserved": {"memory": "5Gi"}})
    world = World(wide_pool(), greedy, pool_of("greedy", *TYPES, node_class="greedy"))
    planner, shortages = planner_of(world), world.cloud.catalog.unavailable
    instance = world.launch(selector="node.kubernetes.io/instance-type=m5.large")
    seen = [contents(planner.layout(world.manifests))]
    for change in (
        lambda: shortages.mark(CapacityPool("m5.large", ZONE, "on-demand")),
        lambda: observe(world, instance, allocatable=4 * GI),
        lambda: shortages.mark_capacity_type("spot"),
        lambda: shortages.mark_subnet_full(instance.subnet_id),
        # The greedy class's reservations now take all of the type's memory.
        lambda: observe(world, instance, capacity=5 * GI),
        lambda: world.clock.advance(181),
    ):
        change()
        seen.append(contents(planner.layout(world.manifests)))
        assert seen[-1] != seen[-2]
        assert seen[-1] == contents(planner_of(world).layout(world.manifests))
