"""Groups across restarts and edits, and what Tenon says of instances that are out of date."""

import pytest

from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import pool_of, wide_pool
from tests.support.manifests import as_text, class_manifest
from tests.support.metrics import logged, metric, metrics_address
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import refusal, server_process

EDITS = {
    "relabelled": pool_of("relabelled", "m5.large", labels={"team": "b"}),
    "resized": pool_of("resized", "m5.xlarge"),
    "broken": pool_of("broken", "m5.large", node_class="broken"),
    "removed": None,
}
KEPT = [
    class_manifest(),
    class_manifest("broken", role="nobody"),
    pool_of("kept", "m5.large", expireAfter="1s"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One that took over, after an edit and a kill, from a server that grew each pool by two."""
    file = tmp_path_factory.mktemp("pools") / "pools.yaml"
    file.write_text(as_text(*KEPT, *(pool_of(name, "m5.large") for name in EDITS)))
    with sandbox_process() as aws:
        with server_process("-f", file, environment=aws.environment) as first:
            client = Client(first.channel)
            before = {name: client.group(f"{name}_") for name in ("kept", *EDITS)}
            members = {name: client.grow(group, 2)[0] for name, group in before.items()}
            file.write_text(as_text(*KEPT, *filter(None, EDITS.values()), wide_pool("huge", sizes="all")))
            eventually(lambda: client.groups()[before["removed"]].maxSize == 2, "the edit")
            after_edit = client.groups()
        with server_process(
            "-f", file, "--metrics-listen", "127.0.0.1:0", environment=aws.environment
        ) as second:
            second.client, second.before, second.members = Client(second.channel), before, members
            second.after_edit, second.after_restart = after_edit, second.client.groups()
            second.metric = lambda name, pool: metric(metrics_address(second), name, node_pool=pool)
            yield second


def test_groups_and_members_are_rebuilt_from_tags(server):
    def sizes(groups):
        return {key: each.maxSize for key, each in groups.items()}

    assert sizes(server.after_restart) == sizes(server.after_edit)
    group = server.before["kept"]
    assert {each.id for each in server.client.members(group)} == set(server.members["kept"])
    assert (server.client.target(group), server.after_restart[group].maxSize) == (2, 1002)


def test_drifted_and_expired_instances_are_counted(server):
    eventually(lambda: server.metric("tenon_instances_expired", "kept") == 2)
    drifted = {
        pool: server.metric("tenon_instances_drifted", pool) for pool in ("kept", "relabelled", "resized")
    }
    assert drifted == {"kept": 0, "relabelled": 2, "resized": 2}
    assert server.metric("tenon_instances_expired", "resized") == 0


@pytest.mark.parametrize("pool", ["broken", "huge"])
def test_a_pool_without_groups_is_logged_and_counted(server, pool):
    def errors():
        return [
            each["error"] for each in logged(server.log()) if each["event"] == "a NodePool has no node groups"
        ]

    eventually(lambda: any(each.startswith(f"NodePool/{pool}: ") for each in errors()))
    assert [server.metric("tenon_node_group_problems", each) for each in (pool, "kept")] == [1, 0]
    assert [server.metric("tenon_node_groups", each) for each in (pool, "kept")] == [0, 1]
    assert len(errors()) == len(set(errors()))


@pytest.mark.parametrize("pool", EDITS)
def test_an_edit_leaves_a_group_that_cannot_grow(server, pool):
    client, group, members = server.client, server.before[pool], server.members[pool]
    assert client.groups()[group].maxSize == client.target(group) == 2
    assert {client.group_of(each) for each in members} == {group}
    assert client.template(group).status.allocatable["cpu"].string == "1930m"
    assert "retired" in str(refusal(lambda delta: client.increase(group, delta), 1))


def test_a_retired_group_goes_with_its_last_member_and_still_answers_for_it(server):
    client, retired = server.client, {server.before[pool]: server.members[pool] for pool in EDITS}
    for group, members in retired.items():
        client.delete(group, *members)
    eventually(lambda: not retired.keys() & client.groups().keys())
    for group, members in retired.items():
        assert (client.group_of(members[0]), client.target(group)) == (group, 0)
