"""Where the replacement of an interrupted instance is launched."""

from unittest.mock import Mock

import pytest

from tenon.model.errors import Unavailable
from tenon.model.frozen import FrozenMap
from tenon.model.instances import Claim
from tenon.model.quantity import Resources
from tenon.model.requirements import parse_selector
from tenon.provider.launch import fleet
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import ZONE, pool_of
from tests.support.server import running_server

TYPES = ("m5.large", "m6i.large", "m7i.large", "m5.xlarge", "m7i.xlarge", "m6g.large", "g5.xlarge")


@pytest.fixture(scope="module")
def server():
    pool = pool_of("web", *TYPES, zones=[ZONE, "us-east-1b"], capacity=["spot", "on-demand"])
    with running_server(pool) as running:
        running.client = Client(running.channel)
        yield running


def member(server, shape):
    group = server.client.group(f"web_spot_{shape}_{ZONE}_")
    return server.app.cloud.get(server.client.grow(group, 1)[0][0])


def claim_for(old, name="replace", selector="", cpu="1"):
    resources, marks = Resources.parse({"cpu": cpu}), FrozenMap({"replaces": old.id})
    avoid = frozenset({(old.instance_type, old.zone)})
    return Claim(name, "web", parse_selector(selector), resources, marks=marks, avoid=avoid)


def launch(server, claim):
    (instance,) = server.app.cloud.create(claim, server.app.manifests.current).instances
    return instance


@pytest.mark.parametrize(
    ("shape", "wishes", "expected"),
    [
        pytest.param(
            "amd64-2c-8g-29p", {}, f"spot_amd64-2c-8g-29p_{ZONE}", id="another type of its own group"
        ),
        pytest.param("amd64-2c-8g-29p", {"cpu": "3"}, f"spot_amd64-4c-16g-58p-e_{ZONE}", id="large enough"),
        pytest.param(
            "amd64-2c-8g-29p-n", {}, f"spot_amd64-4c-16g-58p-ne_{ZONE}", id="as capable, in its zone"
        ),
        pytest.param("arm64-2c-8g-29p-e", {}, "spot_arm64-2c-8g-29p-e_us-east-1b", id="of its architecture"),
        pytest.param(
            "amd64-2c-8g-29p",
            {"selector": "karpenter.sh/capacity-type=on-demand"},
            f"on-demand_amd64-2c-8g-29p_{ZONE}",
            id="as the claim requires",
        ),
        pytest.param(
            "amd64-2c-8g-29p-n",
            {"selector": "tenon.sh/node-shape=amd64-2c-8g-29p-n"},
            "spot_amd64-2c-8g-29p-n_us-east-1b",
            id="of the shape that a pod selects",
        ),
    ],
)
def test_a_replacement_joins_a_group(server, request, shape, wishes, expected):
    old = member(server, shape)
    claim = claim_for(old, request.node.callspec.id, **wishes)
    new = launch(server, server.app.groups.replacement_claims(old, claim)[0])
    assert server.client.group_of(new.provider_id).startswith(f"web_{expected}_")
    assert new.name.startswith(claim.name) and new.marks["replaces"] == old.id
    assert (new.instance_type, new.zone) not in claim.avoid


def test_spot_is_tried_first_and_a_launch_is_never_followed_by_another(server):
    old = member(server, "amd64-2c-8g-29p")
    claims = server.app.groups.replacement_claims(old, claim_for(old))
    assert [each.marks["node-group"].split("_")[1] for each in claims] == ["spot"] * 3 + ["on-demand"] * 3
    assert len({each.name for each in claims}) == 6
    launch(server, claims[4])
    assert server.app.groups.replacement_claims(old, claim_for(old)) == [claims[4]]


def test_a_launch_in_doubt_is_the_only_one_to_retry(server, monkeypatch):
    old = member(server, "amd64-2c-8g-29p")
    claims = server.app.groups.replacement_claims(old, claim_for(old, "doubt"))
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(fleet, "send", Mock(side_effect=Unavailable("no answer")))
        launch(server, claims[2])
    assert server.app.groups.replacement_claims(old, claim_for(old, "doubt")) == [claims[2]]


def test_nothing_is_launched_outside_the_groups(server):
    old = member(server, "amd64-2c-8g-29p")
    assert server.app.groups.replacement_claims(old, claim_for(old, "huge", cpu="64")) == []


def test_an_instance_of_no_group_is_replaced_as_asked(server):
    old = launch(server, Claim("direct", "web"))
    assert server.app.groups.replacement_claims(old, claim_for(old)) == [claim_for(old)]
