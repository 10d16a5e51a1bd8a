"""The 15 RPCs on the wire. Requests and replies are coded here by field number, apart from the schema."""

import struct
from collections import defaultdict

import grpc
import pytest

from tenon.model import labels
from tenon.v1 import cloud_provider_pb2 as v1
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import ZONE, pool_of
from tests.support.programs import eventually
from tests.support.server import refusal, running_server

SERVICE = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def encode(*fields):
    """From (number, value) pairs. A list of pairs is a nested message."""
    coded = b""
    for number, value in fields:
        if isinstance(value, int):
            coded += varint(number << 3) + varint(value)
        else:
            body = encode(*value) if isinstance(value, list) else value.encode()
            coded += varint(number << 3 | 2) + varint(len(body)) + body
    return coded


def decode(data):
    """The values of each field number: integers, doubles or bytes."""
    stream, fields = iter(data), defaultdict(list)

    def integer(first):
        return first & 127 | integer(next(stream)) << 7 if first > 127 else first

    for first in stream:
        number, kind = divmod(integer(first), 8)
        value = 8 if kind == 1 else integer(next(stream))
        body = value if kind == 0 else bytes(next(stream) for _ in range(value))
        fields[number].append(struct.unpack("<d", body)[0] if kind == 1 else body)
    return fields


def at(data, *path):
    for number in path:
        (data,) = decode(data)[number]
    return data


def mapping(data, number):
    return {at(entry, 1).decode(): at(entry, 2) for entry in decode(data)[number]}


@pytest.fixture(scope="module")
def server():
    pools = [
        pool_of("web", "m5.large", "m6i.large", taints=[TAINT], limits={"cpu": 20}),
        pool_of("cycle", "m5.large"),
        pool_of("short", "c5.large"),
    ]
    with running_server(*pools) as running:
        running.client = Client(running.channel)
        running.call = lambda name, *fields: running.channel.unary_unary(SERVICE + name)(encode(*fields))
        yield running


def offering_price(server, name):
    reply = server.provider.GetInstanceTypes(v1.GetInstanceTypesRequest(node_pool="web"))
    return next(each.offerings[0].price_per_hour for each in reply.instance_types if each.name == name)


@pytest.mark.parametrize("name", ["Refresh", "Cleanup"])
def test_calls_with_nothing_to_say_leave_the_server_serving(server, name):
    assert server.call(name) == b""
    assert len(decode(server.call("NodeGroups"))[1]) == 3


def test_a_group_has_its_id_and_sizes(server):
    listed = {at(each, 1).decode(): decode(each) for each in decode(server.call("NodeGroups"))[1]}
    group = listed[server.client.group("web_")]
    assert (group[2], group[3]) == ([], [10])
    assert b"m6i.large" in group[4][0]


def test_a_template_is_a_node_in_the_fields_of_both_generations(server):
    reply = server.call("NodeGroupTemplateNodeInfo", (1, server.client.group("web_")))
    node = at(reply, 1)
    assert at(reply, 2) == node
    found = mapping(at(node, 1), 11)
    assert (found[labels.ZONE], found[labels.NODE_POOL], found[labels.ARCH]) == (
        ZONE.encode(),
        b"web",
        b"amd64",
    )
    assert labels.INSTANCE_TYPE not in found
    assert [at(node, 2, 5, number) for number in (1, 2, 3)] == [b"team", b"a", b"NoSchedule"]
    assert [at(mapping(at(node, 3), number)["cpu"], 1) for number in (1, 2)] == [b"2", b"1930m"]
    assert (at(node, 3, 4, 1), at(node, 3, 4, 2)) == (b"Ready", b"True")


@pytest.mark.parametrize("durations", [(3, 4, 5), (8, 9, 10)], ids=["old client", "new client"])
def test_options_are_left_to_the_client(server, durations):
    defaults = [(number, [(1, 600)]) for number in durations]
    assert server.call("NodeGroupGetOptions", (1, server.client.group("web_")), (2, defaults)) == b""


def test_the_gpu_calls_name_the_label_and_its_values(server):
    assert at(server.call("GPULabel"), 1) == b"k8s.amazonaws.com/accelerator"
    assert {b"a10g", b"t4"} <= {at(each, 1) for each in decode(server.call("GetAvailableGPUTypes"))[1]}


def test_a_node_is_launched_found_and_deleted(server):
    group = server.client.group("cycle_")
    server.call("NodeGroupIncreaseSize", (1, 1), (2, group))
    assert at(server.call("NodeGroupTargetSize", (1, group)), 1) == 1
    server.client.settled(group)
    server.app.cloud.inventory.refresh()
    member = at(server.call("NodeGroupNodes", (1, group)), 1)
    assert at(member, 2, 1) == 1
    node = [(1, at(member, 1).decode()), (2, "ip-10-0-0-1"), (3, [(1, "a"), (2, "b")])]
    assert at(server.call("NodeGroupForNode", (1, node)), 1, 1).decode() == group
    server.call("NodeGroupDeleteNodes", (1, node), (2, group))
    assert server.call("NodeGroupTargetSize", (1, group)) == b""
    eventually(lambda: not server.provider.List(v1.ListRequest(node_pool="cycle")).instances)


def test_a_failed_instance_is_creating_with_an_error_until_it_is_cancelled(server):
    group = server.client.group("short_")
    server.aws.faults.no_capacity("c5.large")
    server.client.grow(group, 1)
    status = at(server.call("NodeGroupNodes", (1, group)), 1, 2)
    assert (at(status, 1), at(status, 2, 1), at(status, 2, 3)) == (2, b"NO_CAPACITY", 1)
    assert b"InsufficientInstanceCapacity" in at(status, 2, 2)
    server.call("NodeGroupDecreaseTargetSize", (1, -1), (2, group))
    assert server.call("NodeGroupNodes", (1, group)) == b""


@pytest.mark.parametrize(
    "provider_id", ["", "kind://a", f"aws:///{ZONE}/i-0123456789abcdef0", "tenon:///x/y/0"]
)
def test_a_foreign_node_has_a_group_with_no_id(server, provider_id):
    assert at(server.call("NodeGroupForNode", (1, [(1, provider_id)])), 1) == b""


def period(first, hours):
    return [(first, [(1, 1_700_000_000)]), (first + 1, [(1, 1_700_000_000 + int(3600 * hours))])]


@pytest.mark.parametrize("first", [2, 4], ids=["old client", "new client"])
def test_a_template_costs_what_its_cheapest_type_does(server, first):
    template = server.client.template(server.client.group("web_"))
    node = [(4, [(1, key), (2, value)]) for key, value in template.metadata.annotations.items()]
    cheapest = min(offering_price(server, name) for name in ("m5.large", "m6i.large"))
    assert at(server.call("PricingNodePrice", (1, node), *period(first, 2)), 1) == pytest.approx(2 * cheapest)


def test_another_node_is_priced_by_its_labels(server):
    node = [(3, [(1, labels.INSTANCE_TYPE), (2, "m6i.large")])]
    price = at(server.call("PricingNodePrice", (1, node), *period(4, 1)), 1)
    assert price == pytest.approx(offering_price(server, "m6i.large"))


def asking(cpu, number=2):
    return [(number, [(1, "cpu"), (2, [(1, cpu)])])]


@pytest.mark.parametrize(("pod_field", "first"), [(1, 2), (4, 5)], ids=["old client", "new client"])
@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        pytest.param([(2, [(8, asking("500m"))]), (2, [(8, asking("2"))])], 2.5, id="containers add up"),
        pytest.param([(2, [(8, asking("1"))]), (20, [(8, asking("3"))])], 3, id="a larger init container"),
        pytest.param([(2, [(8, asking("1"))]), (20, [(8, asking("3")), (24, "Always")])], 4, id="a sidecar"),
        pytest.param([(2, [(8, asking("1"))]), *asking("250m", 32)], 1.25, id="overhead"),
        pytest.param([(2, [(8, asking("1"))]), (40, asking("6"))], 6, id="the pod's own request"),
    ],
)
def test_a_pod_is_worth_its_requests(server, pod_field, first, spec, cpus):
    reply = server.call("PricingPodPrice", (pod_field, [(1, [(1, "web")]), (2, spec)]), *period(first, 0.5))
    assert at(reply, 1) == pytest.approx(0.033 * cpus / 2)


@pytest.mark.parametrize(
    ("name", "fields", "code"),
    [
        pytest.param("NodeGroupTargetSize", [(1, "nope")], "NOT_FOUND", id="size of no group"),
        pytest.param("NodeGroupNodes", [], "NOT_FOUND", id="nodes of no group"),
        pytest.param("NodeGroupTemplateNodeInfo", [(1, "nope")], "NOT_FOUND", id="template of no group"),
        pytest.param("NodeGroupIncreaseSize", [(1, 1), (2, "nope")], "NOT_FOUND", id="growing no group"),
        pytest.param("NodeGroupIncreaseSize", [(2, None)], "INVALID_ARGUMENT", id="growing by zero"),
        pytest.param("NodeGroupIncreaseSize", [(1, -1), (2, None)], "INVALID_ARGUMENT", id="growing by less"),
        pytest.param(
            "NodeGroupIncreaseSize", [(1, 2**31 - 1), (2, None)], "RESOURCE_EXHAUSTED", id="too many"
        ),
        pytest.param(
            "NodeGroupDecreaseTargetSize", [(1, 1), (2, None)], "INVALID_ARGUMENT", id="shrinking by more"
        ),
        pytest.param("PricingNodePrice", period(4, 1), "NOT_FOUND", id="price of no node"),
        pytest.param("PricingPodPrice", period(5, -1), "INVALID_ARGUMENT", id="a backward period"),
        pytest.param("PricingPodPrice", [(4, "\x12\x7f")], "INVALID_ARGUMENT", id="bytes that are no pod"),
        pytest.param(
            "PricingPodPrice", [(4, [(2, asking("lots", 32))])], "INVALID_ARGUMENT", id="no quantity"
        ),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(server, name, fields, code):
    group = server.client.group("web_")
    filled = [(number, group if value is None else value) for number, value in fields]
    assert refusal(lambda _: server.call(name, *filled), None).status == grpc.StatusCode[code]
    assert server.client.target(group) == 0
