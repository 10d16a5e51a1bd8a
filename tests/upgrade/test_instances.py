"""Today's server takes over the instances that release 0.1.0 launched from its example pools."""

import shutil
from contextlib import contextmanager

import pytest
from google.protobuf.json_format import MessageToDict

from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1 import node_groups_pb2 as groups_pb
from tenon.v1.node_groups_pb2_grpc import NodeGroupServiceStub
from tests.server.autoscaler.client import Client
from tests.support.programs import eventually
from tests.support.server import running_server
from tests.upgrade.release import INSTANCES, POOLS, run_instance

GROUPED = [recorded for recorded in INSTANCES if recorded["launchedBy"] == "NodeGroupIncreaseSize"]


def name_of(recorded):
    return recorded["reported"]["name"]


def title(recorded):
    return f"{recorded['reported']['nodePool']}, {recorded['ec2']['capacityType']}, {recorded['launchedBy']}"


@contextmanager
def upgraded_server(pools):
    ids = {}

    def launch(app):
        for recorded in INSTANCES:
            ids[name_of(recorded)] = run_instance(app.aws.sandbox, recorded["ec2"])

    with running_server(filename=(str(pools),), prepare=launch) as running:
        running.ids = ids
        yield running


@pytest.fixture(scope="module")
def server():
    with upgraded_server(POOLS) as running:
        yield running


def listed(server):
    instances = server.provider.List(pb.ListRequest(check_drift=True)).instances
    return {instance.name: instance for instance in instances}


@pytest.mark.parametrize("recorded", INSTANCES, ids=title)
def test_an_instance_is_listed_with_the_same_labels_taints_and_sizes(server, recorded):
    instance = listed(server)[name_of(recorded)]
    fields = MessageToDict(instance)
    assert {key: fields.get(key, []) for key in recorded["reported"]} == recorded["reported"]
    assert (instance.provider_id, instance.state) == (server.ids[instance.name], "running")


@pytest.mark.parametrize("recorded", INSTANCES, ids=title)
def test_an_instance_has_not_drifted(server, recorded):
    reply = server.provider.IsDrifted(pb.IsDriftedRequest(provider_id=server.ids[name_of(recorded)]))
    assert (reply.drifted, reply.reason) == (False, "")


@pytest.mark.parametrize("recorded", INSTANCES, ids=title)
def test_an_instance_keeps_its_node_group_or_stays_without_one(server, recorded):
    autoscaler = Client(server.channel)
    autoscaler.groups()
    assert autoscaler.group_of(server.ids[name_of(recorded)]) == recorded["nodeGroup"]


@pytest.mark.parametrize("recorded", GROUPED, ids=title)
def test_a_node_group_is_not_retired(server, recorded):
    reply = NodeGroupServiceStub(server.channel).ListNodeGroups(groups_pb.ListNodeGroupsRequest())
    (group,) = [group for group in reply.node_groups if group.id == recorded["nodeGroup"]]
    assert (group.state, group.target_size) == (groups_pb.NODE_GROUP_STATE_OPEN, 1)


def test_editing_the_classes_drifts_every_instance(tmp_path):
    pools = shutil.copytree(POOLS, tmp_path / "pools")
    with upgraded_server(pools) as server:

        def reasons():
            return [instance.drift_reason for instance in listed(server).values()]

        assert reasons() == [""] * len(INSTANCES)
        for file in pools.iterdir():
            file.write_text(file.read_text() + "  detailedMonitoring: true\n")
        eventually(lambda: all(reasons()), "the edit")
        assert reasons() == ["NodeClassDrift"] * len(INSTANCES)
