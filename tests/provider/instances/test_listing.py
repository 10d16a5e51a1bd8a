"""Tenon's own reading of DescribeInstances gives what botocore's would, and parses only what has changed."""

import re
from xml.dom.minidom import parseString

import pytest
from moto.server import ThreadedMotoServer

from tenon.model.frozen import FrozenMap
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.filters import tag_list
from tenon.provider.instances import listing
from tenon.provider.instances.records import Records
from tenon.provider.instances.tags import owner_tags
from tenon.sandbox.wire.session import SessionAt
from tests.support.cloud import BOTH, World
from tests.support.manifests import pool_manifest

EVENT = "before-parse.ec2.DescribeInstances"
NAMESPACE = b' xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"'
CNI_INTERFACE = (
    b"<item><attachment><deviceIndex>1</deviceIndex></attachment>"
    b"<groupSet><item><groupId>sg-of-pods</groupId></item></groupSet></item>"
)


@pytest.fixture(scope="module")
def varied():
    world = World(pool_manifest(requirements=[BOTH], labels={"team": "web"}))
    world.create("<a> & ]]> </instancesSet> <!-- 'b'", "karpenter.sh/capacity-type=spot", count=2)
    world.create("marked", "karpenter.sh/capacity-type=on-demand", marks=FrozenMap(empty="", spaced=" é\t1 "))
    world.cloud.delete(world.launch("deleted").provider_id)
    world.aws.interrupt("state-change", world.launch("stopped").id, state="stopped")
    return world


@pytest.fixture
def parsed(monkeypatch):
    """The instances that Tenon's own parser has read."""
    found, read = [], listing.read_instances

    def spy(instance_set):
        instances = read(instance_set)
        found.extend(instances)
        return instances

    monkeypatch.setattr(listing, "read_instances", spy)
    return found


def both_readings(clients, catalog):
    """Tenon's records, and botocore's instances with their records."""
    records = Records(catalog)
    ours = [record for page in listing.Lister(clients, "sandbox", records).pages() for record in page]
    reservations = clients.ec2.describe_instances()["Reservations"]
    described = [raw for reservation in reservations for raw in reservation["Instances"]]
    return ours, described, list(map(records.from_api, described))


def as_one_reservation(body):
    return re.sub(rb"</instancesSet></item><item><reservationId>.*?<instancesSet>", b"", body)


def replacing(old, new):
    return lambda body: body.replace(old, new, 1)


def indented(body):
    return parseString(body).toprettyxml(indent="    ", encoding="UTF-8")


@pytest.mark.parametrize(("rewrite", "is_read_by_tenon"), [
    pytest.param(bytes, True, id="as the sandbox writes it"),
    pytest.param(indented, True, id="indented, with empty elements closed at once"),
    pytest.param(replacing(b"Response>", b"Response" + NAMESPACE + b">"), True, id="namespaced"),
    pytest.param(as_one_reservation, True, id="several instances in a reservation"),
    pytest.param(
        lambda body: body.replace(b"<networkInterfaceSet>", b"<networkInterfaceSet>" + CNI_INTERFACE),
        True, id="with an interface of the CNI's first",
    ),
    pytest.param(replacing(b">marked<", b"><![CDATA[</instancesSet>]]><"), False, id="CDATA"),
    pytest.param(replacing(b"<instancesSet>", b'<instancesSet a="b">'), False, id="attributes"),
    pytest.param(
        lambda body: re.sub(rb"(<launchTime>)[^<]*", rb"\g<1>1700000000", body), False, id="Unix times"
    ),
])  # fmt: skip
def test_the_records_are_those_of_botocores_parser(varied, parsed, rewrite, is_read_by_tenon):
    def rewriting(response_dict, **_):
        assert rewrite is bytes or rewrite(response_dict["body"]) != response_dict["body"]
        response_dict["body"] = rewrite(response_dict["body"])

    clients = Clients(varied.aws.session())
    clients.ec2.meta.events.register_first(EVENT, rewriting)
    ours, described, theirs = both_readings(clients, varied.cloud.catalog)
    assert len(ours) == 5
    assert ours == theirs
    if is_read_by_tenon:
        assert [raw.get("StateReason") for raw in parsed] == [raw.get("StateReason") for raw in described]
        assert any("StateReason" in raw for raw in parsed)
    else:
        assert not parsed


def test_the_records_are_those_of_botocores_parser_on_plain_moto(varied, parsed):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        clients = Clients(SessionAt(f"http://127.0.0.1:{moto.get_host_and_port()[1]}"))
        image = clients.ec2.register_image(Name="node")["ImageId"]
        tags = [{"ResourceType": "instance", "Tags": tag_list(owner_tags("sandbox"))}]
        launched = clients.ec2.run_instances(
            ImageId=image, InstanceType="m5.large", MinCount=3, MaxCount=3, TagSpecifications=tags
        )
        clients.ec2.terminate_instances(InstanceIds=[launched["Instances"][0]["InstanceId"]])
        ours, _, theirs = both_readings(clients, varied.cloud.catalog)
    finally:
        moto.stop()
    assert len(parsed) == 3
    # Moto keeps other tests' instances for as long as the process runs.
    own = {raw["InstanceId"] for raw in launched["Instances"]}
    assert ours == [record for record in theirs if record.instance.id in own]


def test_a_listing_asks_for_every_page_and_parses_only_what_has_changed(parsed):
    world = World()
    changed, *_ = world.create(count=250).instances
    world.run_task("instances")
    version = world.cloud.instances_version
    world.ec2.create_tags(Resources=[changed.id], Tags=tag_list({"tenon:mark/team": "web"}))
    parsed.clear()
    world.aws.calls.reset()
    world.run_task("instances")
    assert world.aws.calls.counts() == {"ec2:DescribeInstances": 3}
    assert [raw["InstanceId"] for raw in parsed] == [changed.id]
    assert world.cloud.known(changed.id).marks["team"] == "web"
    assert world.cloud.instances_version == version + 1
    assert len(world.cloud.instances()) == 250


def test_an_unchanged_instance_is_kept_for_as_long_as_it_is_listed():
    world = World()
    instance = world.launch()
    for _ in range(3):
        world.clock.advance(world.cloud.inventory.grace_seconds + 1)
        world.run_task("instances")
    assert world.cloud.known(instance.id).state == "running"
