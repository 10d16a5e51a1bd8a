"""Instances that a release launched must stay whole and undrifted. The stored tags here are never edited."""

import json
from pathlib import Path

import pytest

from tenon.model.frozen import FrozenMap
from tenon.model.taints import Taint
from tenon.provider.aws.filters import tag_list
from tests.support.cloud import World
from tests.support.manifests import class_manifest, pool_manifest

FORMAT_1 = json.loads(Path(__file__).with_name("tags_format_1.json").read_text())
SELECTOR = "node.kubernetes.io/instance-type=c6gd.medium"


@pytest.fixture
def world():
    taints = [{"key": "team", "value": "shop", "effect": "NoSchedule"}]
    return World(
        pool_manifest("web", node_class="disks", labels={"team": "shop"}, taints=taints),
        class_manifest(
            "disks",
            instanceStorePolicy="RAID0",
            kubelet={"maxPods": 12},
            userData="echo hello",
            tags={"owner": "shop"},
        ),
    )


def instance_tagged(world, tags):
    launched = world.launch("stand-in", SELECTOR)
    current = [{"Key": key} for key in world.truth(launched).tags if not key.startswith("aws:")]
    world.ec2.delete_tags(Resources=[launched.id], Tags=current)
    world.ec2.create_tags(Resources=[launched.id], Tags=tag_list(tags))
    world.restart()
    return world.cloud.get(launched.provider_id)


def test_format_1_opens_whole_and_has_not_drifted(world):
    instance = instance_tagged(world, FORMAT_1)
    assert (instance.name, instance.node_pool, instance.node_class) == ("web-1", "web", "disks")
    assert (instance.labels["team"], instance.taints) == ("shop", (Taint("team", "shop"),))
    assert (instance.capacity["pods"], instance.capacity["ephemeral-storage"]) == (12, 59 * 10**9)
    assert instance.marks == {"note": "kept"}
    assert world.cloud.drift(instance.provider_id, world.manifests) == ""
    assert world.launch("web-1", SELECTOR, "web").id == instance.id


def test_a_launch_writes_format_1_and_none_of_karpenters_tags(world):
    tags = world.truth(world.launch("web-1", SELECTOR, "web", marks=FrozenMap(note="kept"))).tags
    # The packed bytes depend on the zlib at hand; what they mean does not.
    comparable = {key for key in FORMAT_1 if not key.startswith("tenon:node/")}
    assert {k: v for k, v in tags.items() if not k.startswith(("aws:", "tenon:node/"))} == {
        key: FORMAT_1[key] for key in comparable
    }


@pytest.mark.parametrize("damaged", ["tenon:node/0", "tenon:fleet", "tenon:pool-hash", "tenon:class-hash"])
def test_a_damaged_tag_neither_orphans_nor_drifts_an_instance(world, damaged):
    instance = instance_tagged(world, FORMAT_1 | {damaged: "oops"})
    world.run_task("surplus-instances")
    assert world.cloud.instances("web") == [instance]
    assert world.cloud.drift(instance.provider_id, world.manifests) == ""
