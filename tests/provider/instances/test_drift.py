import pytest

from tenon.model import labels
from tenon.model.errors import NodeClassNotReady
from tests.support.cloud import World
from tests.support.manifests import class_manifest, pool_manifest, requirement

IN_ZONE_A = "node.kubernetes.io/instance-type=m5.large,topology.kubernetes.io/zone=us-east-1a"


def subnet(zone):
    return {"subnetSelectorTerms": [{"tags": {"Name": f"sandbox-us-east-1{zone}"}}]}


@pytest.fixture(scope="module")
def launched():
    world = World()
    instance = world.launch(selector=IN_ZONE_A)
    world.restart()
    return world, instance


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        pytest.param(class_manifest(), "", id="nothing"),
        pytest.param(class_manifest(detailedMonitoring=False), "", id="a default written out"),
        pytest.param(class_manifest(**subnet("a")), "", id="a selector that still matches"),
        pytest.param(pool_manifest(weight=5, limits={"cpu": 1}), "", id="weight and limits"),
        pytest.param(
            pool_manifest(requirements=[requirement(labels.FAMILY, "m5")]), "", id="met requirement"
        ),
        pytest.param(class_manifest(userData="echo hi"), "NodeClassDrift", id="user data"),
        pytest.param(class_manifest(instanceStorePolicy="RAID0"), "NodeClassDrift", id="raid0"),
        pytest.param(class_manifest(enclaveOptions={"enabled": True}), "NodeClassDrift", id="enclaves"),
        pytest.param(class_manifest(**subnet("b")), "SubnetDrift", id="subnet"),
        pytest.param(pool_manifest(labels={"a": "b"}), "NodePoolDrifted", id="pool label"),
        pytest.param(
            pool_manifest(requirements=[requirement(labels.ARCH, "arm64")]), "RequirementsDrifted", id="unmet"
        ),
    ],
)
def test_an_edit_drifts_an_instance_only_if_it_would_launch_differently(launched, changed, reason):
    world, instance = launched
    world.use(changed)
    assert world.cloud.drift(instance.provider_id, world.manifests) == reason


def test_a_selector_that_matches_nothing_is_an_error_and_no_drift(launched):
    world, instance = launched
    world.use(class_manifest(**subnet("z")))
    with pytest.raises(NodeClassNotReady, match="subnetSelectorTerms"):
        world.cloud.drift(instance.provider_id, world.manifests)


def test_a_new_image_is_drift_once_the_class_is_read_again():
    world = World()
    instance = world.launch()
    world.aws.release_images()
    world.run_task("classes")
    assert world.cloud.drift(instance.provider_id, world.manifests) == "AMIDrift"
    assert world.cloud.drift(world.launch("b").provider_id, world.manifests) == ""


def test_other_security_groups_are_drift():
    world = World()
    instance = world.launch()
    other = world.ec2.create_security_group(GroupName="other", Description="other")["GroupId"]
    world.use(class_manifest(securityGroupSelectorTerms=[{"id": other}]))
    assert world.cloud.drift(instance.provider_id, world.manifests) == "SecurityGroupDrift"


def test_an_instance_whose_pool_is_gone_is_an_error_and_no_drift():
    world = World(pool_manifest("old"))
    instance = world.launch(pool="old")
    world.use()
    with pytest.raises(NodeClassNotReady, match="'old'"):
        world.cloud.drift(instance.provider_id, world.manifests)
