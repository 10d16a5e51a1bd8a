from concurrent.futures import ThreadPoolExecutor

import pytest

from tenon.model.errors import NodeClassNotReady, Unavailable
from tenon.provider.classes.images import image_for
from tests.support.cloud import World
from tests.support.manifests import make_class
from tests.support.programs import eventually

NOTHING = [{"tags": {"no": "such"}}]
UNMATCHED = [
    pytest.param({"subnetSelectorTerms": NOTHING}, "subnetSelectorTerms", id="subnets"),
    pytest.param({"securityGroupSelectorTerms": NOTHING}, "securityGroupSelectorTerms", id="groups"),
    pytest.param({"amiFamily": "AL2023", "amiSelectorTerms": NOTHING}, "amiSelectorTerms", id="images"),
    pytest.param({"role": "nobody"}, "role", id="role"),
    pytest.param({"role": None, "instanceProfile": "nobody"}, "instanceProfile", id="profile"),
]


@pytest.fixture(scope="module")
def world():
    return World()


def register(world, name, architecture="x86_64"):
    world.clock.advance(60)
    return world.ec2.register_image(Name=name, Architecture=architecture)["ImageId"]


@pytest.mark.parametrize(("spec", "field"), UNMATCHED)
def test_what_matches_nothing_is_named(world, spec, field):
    with pytest.raises(NodeClassNotReady, match=f"EC2NodeClass/default: spec.{field}"):
        world.cloud.resolver.resolve(make_class(**spec))


def test_a_cached_class_is_answered_while_aws_hangs():
    world, node_class = World(), make_class()
    resolver = world.cloud.resolver
    resolved = resolver.resolve(node_class)
    world.aws.faults.hang("ec2:DescribeSubnets", count=2)
    with ThreadPoolExecutor() as pool:
        try:
            hung = [pool.submit(resolver.refresh), pool.submit(resolver.resolve, make_class("other"))]
            eventually(lambda: not world.aws.faults.active(), "both reads to hang")
            assert pool.submit(resolver.resolve, node_class).result(timeout=60) == resolved
            assert not any(read.done() for read in hung)
        finally:
            world.aws.faults.clear()


@pytest.mark.parametrize(
    ("terms", "zones"),
    [
        pytest.param([{"tags": {"Name": "*"}}], "abc", id="any value"),
        pytest.param([{"tags": {"Name": f"sandbox-us-east-1{z}"}} for z in "ac"], "ac", id="terms are ORed"),
        pytest.param(
            [{"tags": {"Name": "*", "no": "*"}}, {"tags": {"Name": "*b"}}], "b", id="tags are ANDed"
        ),
    ],
)
def test_subnet_terms(world, terms, zones):
    subnets = world.cloud.resolver.resolve(make_class(subnetSelectorTerms=terms)).subnets
    assert "".join(sorted(subnet.zone[-1] for subnet in subnets)) == zones


@pytest.mark.parametrize(
    ("alias", "instance_type", "part"),
    [
        ("al2023@latest", "m7g.large", "arm64-standard"),
        ("al2023@latest", "g5.xlarge", "x86_64-nvidia"),
        ("al2023@v20250101", "m5.large", "v20250101"),
        ("bottlerocket@v1.46.0", "m7g.large", "1.46.0"),
        ("windows2022@latest", "m5.large", "2022"),
    ],
)
def test_an_alias_gives_each_type_the_image_for_its_hardware(world, alias, instance_type, part):
    node_class = make_class(alias=alias)
    found = next(offered for offered in world.cloud.view(node_class).types if offered.name == instance_type)
    image = image_for(world.cloud.resolver.resolve(node_class).images, found.labels)
    assert part in world.ec2.describe_images(ImageIds=[image.id])["Images"][0]["Name"]


def test_the_newest_matching_image_serves_and_other_architectures_are_unsuitable(world):
    *_, newest = (register(world, name) for name in ("mine-b", "mine-a"))
    node_class = make_class(amiFamily="AL2023", amiSelectorTerms=[{"name": "mine-*"}])
    assert [image.id for image in world.cloud.resolver.resolve(node_class).images] == [newest]
    unsuitable = {offered.name: offered.unsuitable for offered in world.cloud.view(node_class).types}
    assert (unsuitable["m5.large"], unsuitable["m7g.large"]) == ("", "none of the class's images suits it")


def test_an_image_can_be_named_by_an_ssm_parameter(world):
    image = register(world, "by-parameter", "arm64")
    world.user("ssm").put_parameter(Name="/my/image", Value=image, Type="String")
    node_class = make_class(amiFamily="Custom", amiSelectorTerms=[{"ssmParameter": "/my/image"}])
    assert [(image.id, image.arch) for image in world.cloud.resolver.resolve(node_class).images] == [
        (image, "arm64")
    ]


def test_a_parameter_that_may_not_be_read_is_the_fault_of_its_class():
    world, terms = World(), [{"ssmParameter": "/secret"}]
    world.aws.faults.deny("ssm:GetParameter")
    with pytest.raises(NodeClassNotReady, match="cannot read /secret: AWS denied ssm:GetParameter"):
        world.cloud.resolver.resolve(make_class(amiFamily="Custom", amiSelectorTerms=terms))


def test_a_faulty_class_is_tried_again_and_a_failed_refresh_keeps_the_answer():
    world, node_class = World(), make_class(securityGroupSelectorTerms=[{"name": "later"}])
    with pytest.raises(NodeClassNotReady):
        world.cloud.resolver.resolve(node_class)
    group = world.ec2.create_security_group(GroupName="later", Description="later")["GroupId"]
    world.clock.advance(11)
    assert world.cloud.resolver.resolve(node_class).security_groups == (group,)
    world.aws.faults.outage("ec2")
    with pytest.raises(Unavailable):
        world.run_task("classes")
    assert world.cloud.resolver.resolve(node_class).security_groups == (group,)
