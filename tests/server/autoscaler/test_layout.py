"""Which groups the pools make."""

import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from tenon.model import labels
from tenon.model.instance_types import offering_labels
from tenon.model.instances import Claim
from tenon.model.pools.matching import narrowed
from tenon.model.quantity import CPU, MEMORY, PODS, STORAGE
from tenon.nodegroups.groups.group import GPU_LABEL, SHAPE_LABEL
from tenon.nodegroups.groups.layout import Planner
from tenon.nodegroups.groups.shapes import Shape
from tenon.provider.catalog.market import Market
from tenon.provider.catalog.region import Region
from tenon.sandbox.nodes.node import node_for
from tests.server.autoscaler.pools import SIZES, ZONE, pool_of, wide_pool
from tests.support.cloud import World
from tests.support.manifests import class_manifest, make_manifests, requirement

RAID0 = class_manifest(instanceStorePolicy="RAID0")
ENCLAVE_DEVICE = "aws.ec2.nitro/nitro_enclaves"
RICH_CLASS = class_manifest(
    alias="al2023@latest",
    instanceStorePolicy="RAID0",
    enclaveOptions={"enabled": True, "allocator": {"cpus": 2, "memory": "768Mi"}},
    extendedResources={ENCLAVE_DEVICE: 1},
    kubelet={"maxPods": 40, "kubeReserved": {"cpu": "100m"}, "evictionHard": {"memory.available": "5%"}},
    blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "80Gi"}}],
)
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def world():
    return World(families=None)


def layout(world, *objects, most=300, patches_nodes=False):
    manifests = make_manifests(class_manifest()).overlaid(make_manifests(*objects))
    return Planner(world.cloud, most, patches_nodes).layout(manifests)


def groups(world, *objects, **settings):
    found = layout(world, *objects, **settings)
    assert not found.problems
    return list(found.groups.values())


def ids(world, *objects, **settings):
    return {group.id for group in groups(world, *objects, **settings)}


def type_sets(found):
    return sorted(sorted(instance_type.name for instance_type in group.types) for group in found)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(
            [pool_of("web", "m5.large")], "web_on-demand_amd64-2c-8g-29p_us-east-1a_e82b95b8", id="plain"
        ),
        pytest.param(
            [pool_of("a.b", "c4.large", capacity=["spot"])],
            "a.b_spot_amd64-2c-3840m-29p_us-east-1a_ddc1c15e",
            id="spot, with memory in MiB",
        ),
        pytest.param(
            [pool_of("web", "m7i-flex.large")],
            "web_on-demand_amd64-2c-8g-29p-nf_us-east-1a_e82b95b8",
            id="nested virtualization and flex",
        ),
        pytest.param(
            [pool_of("web", "t4g.large")],
            "web_on-demand_arm64-2c-8g-35p-b_us-east-1a_e82b95b8",
            id="burstable arm",
        ),
        pytest.param(
            [pool_of("web", "m5.metal")],
            "web_on-demand_amd64-96c-384g-737p-m_us-east-1a_e82b95b8",
            id="metal",
        ),
        pytest.param(
            [pool_of("gpu", "g5.12xlarge")],
            "gpu_on-demand_amd64-48c-192g-737p-e-4xa10g.22_us-east-1a_926e22d1",
            id="GPUs",
        ),
        pytest.param(
            [pool_of("web", "m6id.xlarge", labels={"team": "a"}, taints=[TAINT]), RICH_CLASS],
            "web_on-demand_amd64-4c-16g-58p-e-237d_us-east-1a_97964432",
            id="labels, taints and every kind of sizing",
        ),
    ],
)
def test_ids_are_a_stored_format(world, objects, expected):
    """Instances carry these in a tag. A change here would retire every group at the next upgrade."""
    assert ids(world, *objects) == {expected}


def test_a_wide_pool_has_the_plainest_shape_of_each_size(world):
    found = [group for group in groups(world, wide_pool()) if not group.shape.model]
    assert max(Counter(group.shape for group in found).values()) == 6
    assert " ".join(sorted({group.shape.name for group in found if group.shape.vcpus <= 8})) == (
        "amd64-2c-16g-29p amd64-2c-4g-29p amd64-2c-8g-29p amd64-2c-8g-29p-n amd64-2c-8g-59p-e "
        "amd64-4c-16g-58p-e amd64-4c-32g-58p-e amd64-4c-8g-58p-e "
        "amd64-8c-16g-58p-e amd64-8c-32g-58p-e amd64-8c-32g-58p-ne amd64-8c-64g-58p-e "
        "arm64-2c-16g-29p-e arm64-2c-4g-29p-e arm64-2c-8g-29p-e "
        "arm64-4c-16g-58p-e arm64-4c-32g-58p-e arm64-4c-8g-58p-e "
        "arm64-8c-16g-58p-e arm64-8c-32g-58p-e arm64-8c-64g-58p-e"
    )


def test_every_shape_has_a_name_of_its_own_that_is_a_label_value(world):
    shapes = {Shape.of(machine, raid0=True) for machine in world.cloud.catalog.region.hardware.values()}
    assert len({shape.name for shape in shapes}) == len(shapes)
    assert all(labels.is_value(shape.name) for shape in shapes)


def test_ids_survive_new_prices(world):
    shuffled = random.Random(1)
    prices = {name: shuffled.uniform(0.01, 9) for name in world.cloud.catalog.region.hardware}
    assert ids(World(families=None, prices=prices), wide_pool()) == ids(world, wide_pool())


def test_ids_survive_new_instance_types(world):
    later = World(families=None)
    hardware, zones = (
        dict(later.cloud.catalog.region.hardware),
        dict(later.cloud.catalog.region.zones_by_type),
    )
    for name, machine in list(hardware.items()):
        if name.startswith(("m8i.", "c8g.", "r7a.")):
            network = machine.network._replace(interfaces=machine.network.interfaces + 3)
            for new in (
                replace(machine, name=f"q{name}"),
                replace(machine, name=f"qq{name}", network=network),
            ):
                hardware[new.name], zones[new.name] = new, zones[name]
    later.cloud.catalog.region = Region(hardware, zones)
    found = groups(later, wide_pool())
    assert {group.id for group in found} == ids(world, wide_pool())
    assert any(instance_type.name.startswith("qr7a.") for group in found for instance_type in group.types)


@pytest.mark.parametrize(
    ("objects", "is_kept"),
    [
        pytest.param([pool_of("p", "m5.large", "m6i.large")], True, id="another type"),
        pytest.param([pool_of("p", "m5.large", weight=5, limits={"cpu": 8})], True, id="weight and limits"),
        pytest.param([pool_of("p", "m5.large", startupTaints=[TAINT])], True, id="a startup taint"),
        pytest.param([pool_of("p", "m5.large"), class_manifest(userData="#!/bin/sh")], True, id="user data"),
        pytest.param([pool_of("p", "m5.large", labels={"team": "a"})], False, id="a label"),
        pytest.param([pool_of("p", "m5.large", taints=[TAINT])], False, id="a taint"),
        pytest.param([pool_of("p", "m5.large"), class_manifest(kubelet={"maxPods": 9})], False, id="maxPods"),
        pytest.param(
            [pool_of("p", "m5.large"), class_manifest(extendedResources={"example.com/fuse": 1})],
            False,
            id="a declared resource",
        ),
    ],
)
def test_only_an_edit_that_a_pod_could_tell_changes_the_id(world, objects, is_kept):
    assert (ids(world, *objects) == ids(world, pool_of("p", "m5.large"))) == is_kept


@pytest.mark.parametrize(
    ("types", "node_class", "expected"),
    [
        pytest.param(["m5.large", "m6i.large", "m6a.large"], None, 1, id="alike types share a group"),
        pytest.param(["m6i.large", "m7i.large"], None, 2, id="nested virtualization"),
        pytest.param(["m4.xlarge", "m5.xlarge"], None, 2, id="enclaves"),
        pytest.param(["m7i.large", "m7i-flex.large"], None, 2, id="flex"),
        pytest.param(["m7i.large", "m8i.large"], None, 2, id="pod limit"),
        pytest.param(["m4.xlarge", "t3.xlarge"], None, 2, id="burstable"),
        pytest.param(["m5.xlarge", "g5.xlarge", "g6.xlarge"], None, 3, id="GPU model"),
        pytest.param(["m5.large", "m5d.large", "m6id.large"], None, 1, id="disks that are not used"),
        pytest.param(["m5.large", "m5d.large", "m5ad.large", "m6id.large"], RAID0, 3, id="disks under RAID0"),
    ],
)
def test_types_that_a_pod_could_tell_apart_are_in_different_groups(world, types, node_class, expected):
    assert len(groups(world, pool_of("p", *types), node_class or class_manifest())) == expected


@pytest.mark.parametrize("node_class", [class_manifest(), RICH_CLASS], ids=["plain", "rich"])
def test_a_template_is_true_of_every_type_and_wastes_little_of_any(world, node_class):
    for group in groups(
        world, wide_pool("default", requirement(labels.ZONE, ZONE), sizes="all"), node_class, most=5000
    ):
        template = group.template
        assert {*labels.CAPABILITIES, labels.ARCH, SHAPE_LABEL, labels.ZONE} <= template.labels.keys()
        for instance_type in group.types:
            assert all(
                instance_type.labels.get(key, value) == value for key, value in template.labels.items()
            )
            assert instance_type.allocatable.holds(template.allocatable) and instance_type.capacity.holds(
                template.capacity
            )
            assert all(
                instance_type.allocatable[r] == template.allocatable[r] for r in (CPU, MEMORY, PODS, STORAGE)
            )


def test_a_template_has_the_declared_resources_and_the_lasting_taints(world):
    startup = {"key": "starting", "effect": "NoSchedule"}
    (group,) = groups(world, pool_of("p", "m6id.xlarge", taints=[TAINT], startupTaints=[startup]), RICH_CLASS)
    allocatable = group.template.allocatable.formatted()
    assert (allocatable[ENCLAVE_DEVICE], allocatable["hugepages-2Mi"]) == ("1", "768Mi")
    assert group.template.capacity[STORAGE] == 237 * 10**9
    assert list(map(str, group.template.taints)) == ["team=a:NoSchedule"]


def test_a_template_leaves_out_resources_that_a_node_may_lack(world):
    (group,) = groups(world, pool_of("p", "c5n.18xlarge"))
    assert group.types[0].allocatable["vpc.amazonaws.com/efa"]
    assert set(group.template.allocatable) == {CPU, MEMORY, PODS, STORAGE}


@pytest.mark.parametrize("patches_nodes", [False, True])
def test_a_label_that_a_kubelet_may_not_set_is_in_the_template_only_if_tenon_can_set_it(world, patches_nodes):
    role = "node-role.kubernetes.io/web"
    (group,) = groups(world, pool_of("p", "m5.large", labels={role: "x"}), patches_nodes=patches_nodes)
    assert (role in group.template.labels) == patches_nodes


@pytest.mark.parametrize(
    ("name", "value"), [("g5.xlarge", "a10g"), ("inf2.xlarge", None), ("m5.large", None)]
)
def test_only_nvidia_nodes_have_the_label_that_makes_cluster_autoscaler_wait_for_a_gpu(world, name, value):
    (group,) = groups(world, pool_of("p", name))
    assert group.template.labels.get(GPU_LABEL) == value


@pytest.mark.parametrize("most", [300, 200, 60])
def test_a_wide_pool_keeps_its_capable_groups_however_it_is_thinned(world, most):
    found = layout(world, wide_pool(), most=most)
    assert 0 < len(found.groups) <= most
    assert found.groups.keys() <= ids(world, wide_pool())
    assert any("instead of" in warning for warning in found.warnings) == (most < 300)
    for key in (labels.NESTED_VIRTUALIZATION, labels.NITRO_ENCLAVES):
        capable = [group for group in found.groups.values() if group.template.labels[key] == "true"]
        assert len({(group.zone, group.capacity_type) for group in capable}) == 6


@pytest.mark.parametrize("most", [300, 200])
def test_a_wide_pool_has_gpu_groups(world, most):
    assert any(GPU_LABEL in group.template.labels for group in groups(world, wide_pool(), most=most))


def test_a_wide_pool_with_room_has_large_sizes_in_each_ratio(world):
    found = groups(world, wide_pool("p", requirement(labels.ZONE, ZONE)))
    sizes = {(group.shape.vcpus, group.shape.memory_mib // 1024) for group in found}
    assert {(vcpus, vcpus * gib) for vcpus in (48, 64, 96, 192) for gib in (2, 4, 8)} <= sizes


@pytest.mark.parametrize("most", [300, 200, 60])
def test_the_groups_of_the_last_release_are_kept(world, most):
    released = json.loads((Path(__file__).parent / "released_groups.json").read_text())[str(most)]
    expected = {
        f"default_{capacity_type}_{shape}_us-east-1{zone}_8d6426c8"
        for shape in released.split()
        for capacity_type in ("spot", "on-demand")
        for zone in "abc"
    }
    assert expected <= ids(world, wide_pool(), most=most)


def test_a_wide_pool_of_gpus_has_every_model(world):
    pool = wide_pool("gpu", requirement(labels.GPU_MANUFACTURER, "nvidia"), requirement(labels.ZONE, ZONE))
    models = {group.template.labels[labels.GPU_NAME] for group in groups(world, pool)}
    assert {"t4", "a10g", "l4", "a100", "h100"} <= models


def test_a_wide_pool_under_raid0_has_large_disks_on_small_nodes(world):
    small = [group for group in groups(world, wide_pool(), RAID0) if group.shape.vcpus <= 8]
    assert max(group.template.allocatable[STORAGE] for group in small) > 4 * 10**12


def test_a_pool_off_the_ladder_still_has_groups(world):
    found = groups(world, wide_pool("p", requirement(labels.CATEGORY, "x")))
    assert {2, 4, 8} <= {group.shape.vcpus for group in found}


def test_a_pool_may_list_its_sizes(world):
    found = groups(world, wide_pool(sizes="4x16, 48x96"))
    assert {(group.shape.vcpus, group.shape.memory_mib // 1024) for group in found} == {(4, 16), (48, 96)}


def test_only_groups_that_meet_min_values_are_made(world):
    varied = requirement(labels.FAMILY, operator="Exists", minValues=2)
    found = groups(world, pool_of("p", "m5.large", "m6i.large", "c5.large", requirements=[varied]))
    assert type_sets(found) == [["m5.large", "m6i.large"]]


@pytest.mark.parametrize(
    ("faulty", "problem"),
    [
        pytest.param(
            [wide_pool("bad", sizes="all")], "more than --max-node-groups, 300", id="too many groups"
        ),
        pytest.param(
            [wide_pool("bad", sizes="4 cpus")], f"metadata.annotations.{SIZES}: must", id="bad sizes"
        ),
        pytest.param([wide_pool("bad", node_class="gone")], "no EC2NodeClass is named", id="no class"),
        pytest.param(
            [wide_pool("bad", node_class="c"), class_manifest("c", role="nobody")],
            "EC2NodeClass/c: spec.role",
            id="a faulty class",
        ),
        pytest.param([pool_of("bad", "m99.large")], "no instance type meets", id="no type"),
        pytest.param(
            [wide_pool("bad", requirement(labels.ZONE, operator="Exists", minValues=2))],
            "minValues",
            id="minValues on zones",
        ),
        pytest.param(
            [pool_of("bad", "m5.large", labels={"a": "b"}, requirements=[requirement("a", "c")])],
            "no node can meet",
            id="labels against requirements",
        ),
    ],
)
def test_a_pool_that_makes_no_groups_says_why_and_costs_the_others_nothing(world, faulty, problem):
    found = layout(world, wide_pool("good"), *faulty)
    assert found.groups.keys() == ids(world, wide_pool("good"))
    assert found.problems.keys() == {"bad"}
    assert found.problems["bad"].startswith("NodePool/bad: ") and problem in found.problems["bad"]
    assert found.problems["bad"].count("NodePool/bad") == 1


def test_offerings_that_differ_in_any_label_are_in_different_groups(world, monkeypatch):
    rack = "example.com/rack"
    [plain] = groups(world, pool_of("web", "m5.large"))
    [instance_type] = plain.types
    [usual] = instance_type.offerings
    racked = replace(usual, labels=offering_labels(ZONE, usual.zone_id, usual.capacity_type, (rack, "a")))
    listed = Market.offerings
    monkeypatch.setattr(
        Market,
        "offerings",
        lambda market, hardware, available: (
            (usual, racked) if hardware.name == "m5.large" else listed(market, hardware, available)
        ),
    )
    world = World()
    view = world.cloud.view(world.manifests.classes["default"])

    by_rack = {group.template.labels.get(rack): group for group in groups(world, pool_of("web", "m5.large"))}
    assert by_rack[None].id == plain.id
    for group, offering in ((by_rack[None], usual), (by_rack["a"], racked)):
        claim = group.claim(Claim("node", "web"))
        assert narrowed(view.types, claim.requirements)[0].offerings == (offering,)


def test_a_node_registers_with_its_templates_labels_though_its_pool_has_other_types():
    world = World()
    group, *_ = groups(world, pool_of("p", "m5.large", "c5.large", "r5.large"))
    world.cloud.create(group.claim(Claim("node", "p")), group.manifests)
    [instance] = world.aws.instances()
    promised = {key: value for key, value in group.template.labels.items() if key in labels.WELL_KNOWN}
    assert promised.items() <= node_for(instance)["metadata"]["labels"].items()
