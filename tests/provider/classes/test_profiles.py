"""Instance profiles: launching while IAM is away, and deleting those that nothing uses."""

import threading

import pytest
from structlog.testing import capture_logs

from tenon.model.errors import NodeClassNotReady
from tenon.provider.aws import impatience
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.filters import tag_list
from tenon.provider.classes.profiles import Profiles
from tenon.provider.classes.unused_profiles import UNUSED_SECONDS
from tenon.provider.instances.tags import owner_tags
from tenon.sandbox import seed
from tests.support.cloud import World
from tests.support.manifests import class_manifest
from tests.support.programs import eventually

LARGE = "node.kubernetes.io/instance-type=m5.large"
OWN_PROFILE = class_manifest(role=None, instanceProfile=seed.INSTANCE_PROFILE)
IAM_IS_AWAY = pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda faults: faults.hang("iam:*"), id="no route"),
        pytest.param(lambda faults: faults.outage("iam"), id="an outage"),
    ],
)


@pytest.fixture
def world():
    world = World()
    yield world
    world.aws.close()


def profiles_of(world):
    """The roles of each profile, without the sandbox's own."""
    pages = world.user("iam").get_paginator("list_instance_profiles").paginate()
    return {
        raw["InstanceProfileName"]: [role["RoleName"] for role in raw["Roles"]]
        for raw in pages.search("InstanceProfiles[]")
        if raw["InstanceProfileName"] != seed.INSTANCE_PROFILE
    }


def sweep(world, after=0):
    world.clock.advance(after)
    world.cloud.delete_unused_profiles(world.manifests)


def abandon_profile(world):
    """Leave a profile that no class and no instance uses, and return its name."""
    world.cloud.delete(world.launch("abandoned", LARGE).provider_id)
    world.use(OWN_PROFILE)
    sweep(world)
    (name,) = profiles_of(world)
    return name


@IAM_IS_AWAY
@pytest.mark.parametrize("node_class", [OWN_PROFILE, class_manifest()], ids=["the class's own", "Tenon's"])
def test_a_profile_that_exists_launches_without_iam_also_after_a_restart(
    world, monkeypatch, fault, node_class
):
    world.use(node_class)
    before = world.truth(world.launch("before", LARGE))
    monkeypatch.setattr(impatience, "PATIENCE_SECONDS", 0.2)
    fault(world.aws.faults)
    world.restart()
    assert world.cloud.resolve_classes(world.manifests) == []
    assert world.truth(world.launch("after", LARGE)).instance_profile == before.instance_profile


def test_a_silent_iam_is_waited_for_once_and_not_for_each_class(world, monkeypatch):
    monkeypatch.setattr(impatience, "PATIENCE_SECONDS", 0.2)
    world.aws.faults.hang("iam:*")
    for number in range(5):
        world.use(class_manifest(role=f"role-{number}"))
        assert world.cloud.resolve_classes(world.manifests) == []
    assert world.aws.calls["iam:GetRole"] <= 1

    monkeypatch.undo()
    world.aws.faults.clear()
    world.clock.advance(61)
    world.run_task("classes")
    with pytest.raises(NodeClassNotReady, match="IAM has no role"):
        world.launch("missing", LARGE)


@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "emptied"])
def test_a_profile_is_mended_once_it_is_forgotten(world, is_deleted):
    profiles, iam = Profiles(Clients(world.aws.session()), seed.CLUSTER), world.user("iam")
    name = profiles.for_role(seed.ROLE)
    iam.remove_role_from_instance_profile(InstanceProfileName=name, RoleName=seed.ROLE)
    if is_deleted:
        iam.delete_instance_profile(InstanceProfileName=name)
    profiles.forget()
    assert profiles.for_role(seed.ROLE) == name
    assert profiles_of(world) == {name: [seed.ROLE]}


def test_an_unused_profile_goes_after_an_hour_and_is_made_again_on_demand(world):
    name = abandon_profile(world)
    sweep(world)
    sweep(world, after=UNUSED_SECONDS - 300)
    assert name in profiles_of(world)
    sweep(world, after=300)
    assert profiles_of(world) == {}
    world.use()
    assert world.truth(world.launch("again", LARGE)).instance_profile == name


def launch_inline(world):
    manifests = world.manifests
    world.use()
    instance = world.launch("inline", LARGE)
    world.manifests = manifests
    return instance


def run_a_stranger(world, name):
    image = world.aws.instances()[0].image_id
    world.ec2.run_instances(
        ImageId=image, InstanceType="m5.large", MinCount=1, MaxCount=1, IamInstanceProfile={"Name": name}
    )


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda world, _: world.use(), id="a class has its role"),
        pytest.param(
            lambda world, name: world.use(class_manifest(role=None, instanceProfile=name)),
            id="a class names it",
        ),
        pytest.param(lambda world, _: launch_inline(world), id="an instance runs"),
        pytest.param(
            lambda world, _: world.ec2.stop_instances(InstanceIds=[launch_inline(world).id]),
            id="an instance is stopped",
        ),
        pytest.param(run_a_stranger, id="someone else's instance runs"),
    ],
)
def test_a_profile_in_use_is_kept(world, use):
    name = abandon_profile(world)
    use(world, name)
    world.restart()
    for _ in range(3):
        sweep(world, after=UNUSED_SECONDS)
    assert profiles_of(world) == {name: [seed.ROLE]}


@pytest.mark.parametrize(
    "meanwhile",
    [
        pytest.param(lambda world: world.restart(), id="a restart"),
        pytest.param(lambda world: world.cloud.delete(launch_inline(world).provider_id), id="a short life"),
    ],
)
def test_the_hour_begins_again_after(world, meanwhile):
    name = abandon_profile(world)
    sweep(world)
    world.clock.advance(UNUSED_SECONDS)
    meanwhile(world)
    sweep(world)
    sweep(world, after=UNUSED_SECONDS - 300)
    assert name in profiles_of(world)
    sweep(world, after=UNUSED_SECONDS)
    assert profiles_of(world) == {}


def test_a_launch_during_the_deletion_gets_a_whole_profile(world):
    name = abandon_profile(world)
    sweep(world)
    world.aws.faults.hang("iam:DeleteInstanceProfile")
    sweeping = threading.Thread(target=sweep, args=[world, UNUSED_SECONDS])
    sweeping.start()
    eventually(lambda: world.aws.calls["iam:DeleteInstanceProfile"], "the deletion")
    launching = threading.Thread(target=launch_inline, args=[world])
    launching.start()
    world.aws.faults.clear()
    for thread in (sweeping, launching):
        thread.join()
    assert [instance.instance_profile for instance in world.running()] == [name]
    assert profiles_of(world) == {name: [seed.ROLE]}


def test_only_this_clusters_profiles_in_this_region_go_however_many_others_there_are(world):
    iam, ours = world.user("iam"), tag_list(owner_tags(seed.CLUSTER))
    strangers = {
        "tenon-sandbox-0000000000000000": [],
        "tenon-sandbox-1111111111111111": tag_list(owner_tags("other")),
        "tenon-sandbox-2222222222222222": ours,  # Another region's: the name is not its role's here.
        "mine": ours,
    } | {f"early-{number}": [] for number in range(120)}
    abandon_profile(world)
    for name, tags in strangers.items():
        iam.create_instance_profile(InstanceProfileName=name, Tags=tags)
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=seed.ROLE)
    # As a crash between the two calls of a deletion leaves it.
    iam.create_instance_profile(InstanceProfileName="tenon-sandbox-3333333333333333", Tags=ours)
    sweep(world)
    sweep(world, after=UNUSED_SECONDS)
    assert profiles_of(world).keys() == strangers.keys()


@pytest.mark.parametrize(
    "action", ["ListInstanceProfiles", "RemoveRoleFromInstanceProfile", "DeleteInstanceProfile"]
)
def test_a_denial_keeps_the_profile_whole_with_one_warning(world, action):
    name = abandon_profile(world)
    world.aws.faults.deny(f"iam:{action}")
    with capture_logs() as logs:
        for _ in range(5):
            sweep(world, after=UNUSED_SECONDS)
    (warning,) = [line for line in logs if line["log_level"] == "warning"]
    assert action in warning["error"]
    world.aws.faults.clear()
    assert profiles_of(world) == {name: [seed.ROLE]}
