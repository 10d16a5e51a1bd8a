"""`tenon node-groups`."""

import json

import pytest

from tenon.nodegroups.groups.priorities import config_map, priorities
from tenon.v1 import node_groups_pb2 as pb
from tenon.v1.node_groups_pb2_grpc import NodeGroupServiceStub
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import PLAIN_SHAPES, SHAPES_WITH_DEVICES, pool_of, ranker
from tests.support.manifests import as_text
from tests.support.server import running_server, tenon

BOTH = ["spot", "on-demand"]
POOLS = [
    pool_of("a.b", "m5.large", "m5.xlarge", capacity=BOTH, weight=10),
    pool_of("a-b", "c5.large", "r5.large", capacity=BOTH),
    pool_of("a", "m6g.large", capacity=BOTH),
]


@pytest.fixture(scope="module")
def server():
    with running_server(*POOLS) as running:
        running.client = Client(running.channel)
        running.client.grow(running.client.group("a_spot_"), 2)
        running.groups = (
            NodeGroupServiceStub(running.channel).ListNodeGroups(pb.ListNodeGroupsRequest()).node_groups
        )
        yield running


def test_priorities_follow_weight_then_spot_then_price(server):
    command = ["node-groups", "--sandbox", "-f", server.file, "-o", "priorities", "--rank-by-price"]
    rank = ranker(tenon(*command).stdout)
    ordered = sorted(server.groups, key=lambda each: -rank(each.id))
    assert [(each.capacity_type, *each.instance_types) for each in ordered] == [
        *((kind, name) for kind in BOTH for name in ("m5.large", "m5.xlarge")),
        *((kind, name) for kind in BOTH for name in ("m6g.large", "c5.large", "r5.large")),
    ]
    assert len({rank(each.id) for each in ordered}) == 10


def test_a_later_group_ranks_last_in_its_tier(server):
    rank = ranker(config_map(priorities(server.groups, by_price=True)))
    of = {
        kind: [rank(each.id) for each in server.groups if each.id.startswith(f"a.b_{kind}_")] for kind in BOTH
    }
    assert max(of["on-demand"]) < rank("a.b_spot_new_us-east-1d_00000000") < min(of["spot"])


def test_by_default_a_tier_is_left_to_the_next_expander(server):
    rank = ranker(tenon("node-groups", "--server", server.address, "-o", "priorities").stdout)
    assert len({rank(each.id) for each in server.groups}) == 4


@pytest.mark.parametrize("by_price", [False, True])
def test_groups_with_devices_rank_last(server, by_price):
    rank = ranker(config_map(priorities(server.groups, by_price)))
    with_devices = [rank(f"a.b_spot_{shape}_us-east-1a_0") for shape in SHAPES_WITH_DEVICES]
    assert max(with_devices) < min(rank(f"a_on-demand_{shape}_us-east-1a_0") for shape in PLAIN_SHAPES)


def test_the_table_shows_a_running_servers_groups(server):
    head, *rows = [
        line.split() for line in tenon("node-groups", "--server", server.address).stdout.splitlines()
    ]
    table = {row[0]: dict(zip(head, row, strict=True)) for row in rows if len(row) == len(head)}
    assert table.keys() == server.client.groups().keys()
    row = table[server.client.group("a_spot_")]
    assert (row["STATE"], row["TARGET"], row["MAX"], row["TYPES"]) == ("open", "2", "1002", "m6g.large")


def test_files_preview_an_edit_and_a_pool_without_groups_is_an_error(server):
    edit = as_text(pool_of("a", "m6g.xlarge"), pool_of("typo", "m5.lage"))
    before = server.client.groups()
    result = tenon("node-groups", "--server", server.address, "-f", "-", "-o", "json", input=edit)
    states = [each["state"] for each in json.loads(result.stdout)["nodeGroups"] if each["nodePool"] == "a"]
    assert states == ["NODE_GROUP_STATE_OPEN", "NODE_GROUP_STATE_RETIRED"]
    assert result.returncode == 2 and result.stderr.startswith("error: NodePool/typo: requirements: ")
    assert server.client.groups() == before
