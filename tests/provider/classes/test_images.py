"""Which of a selector's images a type gets, and which Kubernetes version an alias stands for."""

import pytest

from tenon.model.cluster import Cluster
from tenon.provider.classes import images
from tenon.provider.classes.images import Image
from tests.support.cloud import World
from tests.support.manifests import class_manifest

TYPES = ("m5.large", "g5.xlarge", "inf2.xlarge")
STANDARD, NVIDIA, NEURON = (
    f"amazon-eks-node-al2023-x86_64-{variant}-1.34-v20251103" for variant in ("standard", "nvidia", "neuron")
)
AL2, AL2_GPU = "amazon-eks-node-1.32-v20251103", "amazon-eks-gpu-node-1.32-v20251103"
ROCKET, ROCKET_NVIDIA = (f"bottlerocket-aws-k8s-1.34{variant}-x86_64-v1.50.0" for variant in ("", "-nvidia"))


@pytest.fixture
def world():
    return World(families=("m5", "g5", "inf2"))


def register(world, *names):
    """Each is newer than the one before."""
    ids = []
    for name in names:
        world.clock.advance(60)
        tagging = {"ResourceType": "image", "Tags": [{"Key": "ours", "Value": "yes"}]}
        ids.append(world.ec2.register_image(Name=name, TagSpecifications=[tagging])["ImageId"])
    return ids


def select(world, terms):
    world.use(class_manifest(amiFamily="AL2023", amiSelectorTerms=terms))


def launch(world, instance_type, name=""):
    return world.launch(name or instance_type, f"node.kubernetes.io/instance-type={instance_type}")


def launched_names(world):
    return [world.truth(launch(world, instance_type)).image_name for instance_type in TYPES]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        pytest.param([NVIDIA, NEURON, STANDARD], [STANDARD, NVIDIA, NEURON], id="the plain one is newest"),
        pytest.param([STANDARD, NEURON, NVIDIA], [STANDARD, NVIDIA, NEURON], id="NVIDIA's is newest"),
        pytest.param([AL2_GPU, AL2], [AL2, AL2_GPU, AL2_GPU], id="AL2's has both drivers"),
        pytest.param([ROCKET, ROCKET_NVIDIA], [ROCKET, ROCKET_NVIDIA, ROCKET], id="Bottlerocket"),
        pytest.param(["a-gpu", "b-GPU", "no-gpu"], ["no-gpu", "b-GPU", "no-gpu"], id="a user's own names"),
        pytest.param([STANDARD], [STANDARD] * 3, id="a lone plain image serves all"),
        pytest.param([NVIDIA], [NVIDIA] * 3, id="a lone NVIDIA image serves all"),
    ],
)
def test_each_type_gets_the_image_with_its_drivers(world, names, expected):
    select(world, [{"id": image_id} for image_id in register(world, *names)])
    assert launched_names(world) == expected


@pytest.mark.parametrize("term", [{"name": "*-al2023-*", "owner": "self"}, {"tags": {"ours": "yes"}}])
def test_names_and_tags_choose_as_ids_do(world, term):
    register(world, NVIDIA, NEURON, STANDARD)
    select(world, [term])
    assert launched_names(world) == [STANDARD, NVIDIA, NEURON]


def test_a_parameters_name_tells_what_the_images_does_not(world):
    paths = ["/images/nvidia", "/images/general"]
    for path, image_id in zip(paths, register(world, "build-1", "build-2"), strict=True):
        world.user("ssm").put_parameter(Name=path, Value=image_id, Type="String")
    select(world, [{"ssmParameter": path} for path in paths])
    assert launched_names(world) == ["build-2", "build-1", "build-2"]


@pytest.mark.parametrize(
    ("names", "instance_type"), [([NVIDIA, STANDARD], TYPES[1]), ([STANDARD, NVIDIA], TYPES[0])]
)
def test_an_instance_that_got_the_newest_image_drifts_only_with_a_newer(
    world, monkeypatch, names, instance_type
):
    _, newest = register(world, *names)
    select(world, [{"tags": {"ours": "yes"}}])
    with monkeypatch.context() as released:
        released.setattr(images, "_assigned", lambda arch, ranked: [Image(newest, arch)] if ranked else [])
        old = launch(world, instance_type, "old")
    world.restart()
    new = launch(world, instance_type, "new")
    assert old.image_id == newest != new.image_id
    assert [world.cloud.drift(found.provider_id, world.manifests) for found in (old, new)] == ["", ""]
    register(world, *(f"{name}-2" for name in names))
    world.run_task("classes")
    assert {world.cloud.drift(found.provider_id, world.manifests) for found in (old, new)} == {"AMIDrift"}


def upgrade(world):
    world.user("eks").update_cluster_version(name="sandbox", version="1.99")
    world.run_task("kubernetes-version")


def test_an_alias_follows_an_upgrade_of_the_cluster(world):
    old = launch(world, "m5.large", "old")
    upgrade(world)
    assert "-1.99-" in world.truth(launch(world, "m5.large", "new")).image_name
    assert world.cloud.drift(old.provider_id, world.manifests) == "AMIDrift"


def test_a_version_that_is_given_stays_and_eks_is_not_asked():
    world = World(cluster=Cluster("sandbox", "", "", "", "1.31", ""))
    world.aws.calls.reset()
    upgrade(world)
    assert "-1.31-" in world.truth(launch(world, "m5.large")).image_name
    assert not world.aws.calls["eks:DescribeCluster"]
