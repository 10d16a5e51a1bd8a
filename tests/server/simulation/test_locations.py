"""The sandbox follows the input's Nodes, and its prices follow the input's overlays."""

from functools import cache

import pytest

from tenon.model import labels
from tenon.model.documents import Document
from tenon.sandbox.geography import HOME
from tenon.server.aws import open_aws
from tenon.server.options.aws import AwsOptions
from tenon.server.simulation.engine import simulate
from tenon.server.simulation.locations import geography_for, locations_of
from tenon.server.simulation.offers import Clouds
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.manifests import as_text, overlay_manifest, pool_manifest, requirement
from tests.support.server import running_server

POOL = pool_manifest(requirements=[requirement(labels.INSTANCE_TYPE, "m5.large", "m6i.large")])


def node(name, zone, **others):
    metadata = {"name": name, "labels": {labels.ZONE: zone, **others}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": True}}


def pod(selector):
    spec = {"nodeSelector": selector, "containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}


def geography(*nodes):
    return geography_for(locations_of(Document(raw, "nodes") for raw in nodes))


@cache
def clouds(prices=""):
    options = AwsOptions(sandbox=True, prices=prices)
    aws = open_aws(options)
    aws.cloud.load_catalog()
    return Clouds(options, lambda: aws)


def plan(*objects, prices=""):
    request = pb.SimulateRequest(manifests=as_text(POOL, *objects))
    return simulate(request, lambda need: clouds(prices).resolve(need.given, need), lambda _: ())


@pytest.mark.parametrize(
    ("zones", "region", "subnets"),
    [
        pytest.param(["us-east-1d"], "us-east-1", [f"us-east-1{z}" for z in "abcd"], id="one more zone"),
        pytest.param(["eu-west-1b"], "eu-west-1", ["eu-west-1b"], id="another region"),
        pytest.param(["us-west-2-lax-1a"], "us-west-2", ["us-west-2-lax-1a"], id="a Local Zone"),
        pytest.param(["rack"], "us-east-1", ["rack", *HOME.with_subnets], id="a zone of no region"),
    ],
)
def test_the_sandbox_has_the_nodes_zones(zones, region, subnets):
    found, warnings = geography(*(node(zone, zone) for zone in zones))
    assert (found.region, list(found.with_subnets), warnings) == (region, subnets, [])


def test_nodes_in_the_sandboxs_own_zones_change_nothing():
    assert geography(node("a", "us-east-1a", **{labels.ZONE_ID: "use1-az6"}), {"kind": "Node"}) == (HOME, [])


def test_a_nodes_zone_id_wins_and_no_two_zones_share_one():
    ids = geography(node("a", "us-east-1a", **{labels.ZONE_ID: "use1-az1"}))[0].zone_ids
    assert (ids["us-east-1a"], ids["us-east-1b"]) == ("use1-az1", "use1-az6")


def test_the_region_with_most_nodes_wins():
    found, warnings = geography(node("a", "ap-south-1a"), node("b", "eu-west-1a"), node("c", "eu-west-1a"))
    assert found.with_subnets == ("eu-west-1a",)
    assert warnings == ["the Nodes are in 2 regions; new ones are planned in eu-west-1 alone"]


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1"])
def test_new_nodes_join_the_clusters_own_region(region):
    (new,) = plan(node("a", f"{region}b"), pod({})).nodes
    assert (new.labels[labels.REGION], new.labels[labels.ZONE]) == (region, f"{region}b")


def test_a_zone_that_only_a_pod_names_has_no_subnet():
    assert len(plan(node("a", "eu-west-1b"), pod({labels.ZONE: "eu-west-1a"})).unschedulable) == 1


@pytest.mark.parametrize(
    ("capacity_type", "price", "is_estimate"), [("on-demand", 1, False), ("spot", 0.35, True)]
)
def test_only_on_demand_prices_can_be_given(tmp_path, capacity_type, price, is_estimate):
    (prices := tmp_path / "prices.csv").write_text("instance_type,on_demand_usd_per_hour\nm5.large,1\n")
    found = plan(pod({labels.CAPACITY_TYPE: capacity_type}), prices=str(prices))
    assert (found.price_per_hour, found.price_is_estimate) == (price, is_estimate)


@pytest.mark.parametrize("price", [0.001, 0])
def test_a_plan_and_its_bound_have_overlaid_prices(price):
    found = plan(pod({}), overlay_manifest("a", requirement(labels.FAMILY, "m6i"), price=price))
    assert [new.labels[labels.INSTANCE_TYPE] for new in found.nodes] == ["m6i.large"]
    assert found.price_per_hour == price
    assert price / 2 <= found.lower_bound_per_hour <= price


def test_a_sandbox_server_follows_the_nodes_and_its_own_overlays():
    with running_server(POOL, overlay_manifest("a", price="7")) as server:
        request = pb.SimulateRequest(manifests=as_text(node("a", "eu-west-1b"), pod({})))
        (new,) = SchedulerServiceStub(server.channel).Simulate(request).nodes
    assert (new.zone, new.price_per_hour) == ("eu-west-1b", 7)
