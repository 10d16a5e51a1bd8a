"""Pods that must follow one another, and what existing nodes mean for them and for preferences."""

from tests.scheduler.clusters import (
    HOST,
    ZONE,
    A,
    B,
    C,
    apart,
    app,
    homes,
    near,
    node,
    planned,
    pool,
    preferring,
)
from tests.support.manifests import requirement


def test_a_group_too_large_for_the_spare_node_gets_a_new_one():
    assert homes(planned(pool(), node(), app(replicas=3, cpu="1500m", **near(HOST, "web")))) == {
        "default-1": 3
    }


def test_a_group_takes_the_existing_node_that_holds_it():
    group = app(replicas=3, cpu="1500m", **near(HOST, "web"))
    assert homes(planned(pool(), node("a"), node("b", cpu="8"), group)) == {"b": 3}


def test_a_zonal_group_avoids_a_zone_that_cannot_grow():
    plan = planned(
        pool("default", requirement(ZONE, B)), node(), app(replicas=6, cpu="1", **near(ZONE, "web"))
    )
    assert homes(plan, ZONE) == {B: 6}


def test_a_chain_goes_to_the_zone_of_its_last_follower():
    chain = [
        app("first"),
        app("second", **near(ZONE, "first")),
        app("third", nodeSelector={ZONE: C}, **near(ZONE, "second")),
    ]
    assert homes(planned(pool(), node(zone=A), *chain), ZONE) == {C: 3}


def test_a_chain_by_host_goes_where_all_of_it_fits():
    chain = [
        app("first", cpu="1"),
        app("second", cpu="2", **near(HOST, "first")),
        app("third", cpu="2", **near(HOST, "second")),
    ]
    assert homes(planned(pool(), node(), *chain)) == {"default-1": 3}


def test_other_pods_leave_a_follower_its_room():
    plan = planned(
        pool(), node(), app("db", cpu="2"), app("filler", 4), app("cache", cpu="1", **near(HOST, "db"))
    )
    assert plan.unschedulable == ()
    assert homes(plan, prefix="cache") == {"old": 1}


def test_each_leader_keeps_room_for_its_share_of_followers():
    plan = planned(pool(), node("a"), node("b"), app("db", 2, "2"), app("cache", 2, "2", **near(HOST, "db")))
    assert homes(plan) == {"a": 2, "b": 2}


def test_a_preference_buys_no_node_while_existing_ones_have_room():
    plan = planned(pool(), node("a"), node("b"), app(replicas=6, **apart(HOST, "web", weight=1)))
    assert (plan.nodes, set(homes(plan))) == ((), {"a", "b"})
    assert homes(planned(pool(), node(), app(**preferring((100, requirement(ZONE, B)))))) == {"old": 1}
