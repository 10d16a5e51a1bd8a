"""An offering's labels and count decide a plan, whatever the labels are."""

from collections import Counter
from dataclasses import replace

import pytest

from tenon.model import labels
from tenon.model.instance_types import Offering, offering_labels
from tenon.model.pools.matching import narrowed
from tenon.model.requirements import parse_selector
from tenon.scheduler.plan import Cause
from tenon.scheduler.solve import solve
from tests.support.manifests import pool_manifest
from tests.support.problems import ZONES, instance_type, problem_of

RACK = "example.com/rack"


def offering(price, rack=None, count=None, zone=ZONES[0]):
    others = [(RACK, rack)] if rack else []
    return Offering(offering_labels(zone, f"id-{zone}", labels.ON_DEMAND, *others), price, count)


def sold_as(*offerings):
    return (replace(instance_type("m5.large"), offerings=offerings),)


def pods(count, **selector):
    """No two of them fit on one m5.large."""
    container = {"name": "main", "resources": {"requests": {"cpu": "1500m"}}}
    spec = {"containers": [container], "nodeSelector": selector}
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod-{number}"}, "spec": spec}
        for number in range(count)
    ]


def plan_for(objects, types, *requirements):
    return solve(problem_of([pool_manifest(requirements=list(requirements)), *objects], types))


RACKS = sold_as(offering(0.1), offering(0.2, "a"), offering(0.3, "b"))


@pytest.mark.parametrize(
    ("required", "selector", "rack"),
    [
        pytest.param(None, {}, None, id="with no rule the cheapest is bought"),
        pytest.param(None, {RACK: "b"}, "b", id="a pod selects it"),
        pytest.param({"operator": "In", "values": ["b"]}, {}, "b", id="a pool requires a value"),
        pytest.param({"operator": "Exists"}, {}, "a", id="a pool invents no value for it"),
    ],
)
def test_a_plan_honours_any_label_of_an_offering(required, selector, rack):
    [node] = plan_for(pods(1, **selector), RACKS, *([{"key": RACK, **required}] if required else [])).nodes
    [bought] = narrowed(RACKS, node.requirements)[0].offerings
    assert node.labels.get(RACK) == rack
    assert (bought.labels.get(RACK), bought.price_per_hour) == (rack, node.price_per_hour)


def test_a_pod_that_selects_a_value_which_no_offering_has_stays_pending():
    plan = plan_for(pods(1, **{RACK: "c"}), RACKS, {"key": RACK, "operator": "Exists"})
    assert [pod.cause for pod in plan.unschedulable] == [Cause.MISCONFIGURED]


@pytest.mark.parametrize(
    ("selector", "prices"),
    [(f"{RACK}=a", [0.2]), (f"{RACK}!=a", [0.1, 0.3]), (RACK, [0.2, 0.3]), (f"!{RACK}", [0.1])],
)
def test_requirements_choose_among_offerings_by_any_label(selector, prices):
    [found] = narrowed(RACKS, parse_selector(selector))
    assert [kept.price_per_hour for kept in found.offerings] == prices


@pytest.mark.parametrize("count", [0, 1, 3, 200])
def test_a_plan_buys_a_cheap_offering_up_to_its_count_and_then_the_next(count):
    plan = plan_for(pods(count + 2), sold_as(offering(0.1, "a", count), offering(0.2, "b")))
    assert Counter(node.labels[RACK] for node in plan.nodes) == Counter(a=count, b=2)


def test_spreading_nodes_over_zones_keeps_to_the_counts():
    plan = plan_for(pods(6), sold_as(offering(0.1), offering(0.1, count=1, zone=ZONES[1])))
    assert len(plan.nodes) == 6
    assert sum(node.zone == ZONES[1] for node in plan.nodes) <= 1


@pytest.mark.parametrize("count", [0, 2])
def test_pools_share_a_count_and_pods_beyond_it_find_no_capacity(count):
    plan = plan_for([pool_manifest("second"), *pods(5)], sold_as(offering(0.1, count=count)))
    assert len(plan.nodes) == count
    assert [pod.cause for pod in plan.unschedulable] == [Cause.NO_CAPACITY] * (5 - count)
