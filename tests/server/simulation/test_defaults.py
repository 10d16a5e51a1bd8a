"""What a simulation assumes, from its request to its plan."""

import json

import pytest

from tenon.model import labels
from tests.scheduler.reading.objects import as_yaml, node, obj, owned_by, pod, workload
from tests.support.server import tenon

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")


@pytest.fixture
def simulate(tmp_path):
    def run(objects, *flags):
        (tmp_path / "in.yaml").write_text(as_yaml(*objects))
        done = tenon("simulate", "--sandbox", "-f", tmp_path / "in.yaml", "-o", "json", *flags)
        return done.returncode, json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("more", "flags", "reserved"),
    [
        pytest.param([], [], {"cpu": "150m", "pods": "2"}, id="assumed"),
        pytest.param([], ["--no-assume-daemons"], {}, id="turned off"),
        pytest.param([workload("DaemonSet")], [], {"cpu": "500m", "pods": "1"}, id="a DaemonSet is given"),
        pytest.param([node(unschedulable=True)], [], {}, id="a Node is given"),
    ],
)
def test_eks_daemons_are_charged_only_if_the_input_says_nothing_of_nodes(simulate, more, flags, reserved):
    _, plan = simulate([pod(), *more], *flags)
    assert plan["nodes"][0].get("reserved", {}) == reserved
    assert any("aws-node" in line for line in plan.get("warnings", ())) == (reserved.get("pods") == "2")


def test_an_unread_object_fails_the_command_until_its_kind_is_described(simulate, tmp_path):
    database = obj("Database", "db", spec={"instances": 3}) | {"apiVersion": "example.com/v1"}
    status, plan = simulate([database])
    assert (status, plan["unreadObjects"]) == (1, ["Database default/db"])
    table = tmp_path / "kinds.yaml"
    table.write_text(
        "{kind: Database, group: example.com, pods: [{at: spec, replicas: instances, resources: size}]}"
    )
    status, plan = simulate([database], "--workload-kinds", table)
    assert (status, len(plan["placements"])) == (0, 3)


@pytest.mark.parametrize(
    ("policy", "placed"),
    [
        pytest.param("Ignore", 0, id="the failed zone still counts, with none of its pods"),
        pytest.param("Honor", 1, id="unless the spread honours taints"),
    ],
)
def test_a_spread_pod_of_a_failed_zone_stays_pending(simulate, policy, placed):
    spread = {
        "maxSkew": 1,
        "topologyKey": labels.ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
        "nodeTaintsPolicy": policy,
    }
    metadata = owned_by("ReplicaSet", "web") | {"labels": {"app": "web"}}
    objects = [node(zone, zone) for zone in ZONES]
    objects += (pod(zone, metadata, nodeName=zone, topologySpreadConstraints=[spread]) for zone in ZONES)
    status, plan = simulate(objects, "--without-zone", ZONES[0])
    assert (status, len(plan.get("placements", ()))) == (1 - placed, placed)


def test_a_node_of_a_failed_zone_takes_no_pod_whatever_it_tolerates(simulate):
    objects = [node(zone=ZONES[0]), pod(tolerations=[{"operator": "Exists"}])]
    _, plan = simulate(objects, "--without-zone", ZONES[0])
    assert [placement["node"] for placement in plan["placements"]] == ["default-1"]
