"""Whose turn it is in a drain, and how much time each has."""

from datetime import UTC, datetime, timedelta

import pytest

from tenon.controllers.disruption.drain import fitted_grace
from tenon.controllers.disruption.eviction_order import due_pods
from tenon.controllers.disruption.pods import Pod

START = datetime(2030, 1, 1, tzinfo=UTC)
PRIORITIES = {"app": 1_000_000_000, "dns": 2_000_000_000, "agent": 2_000_001_000}


def at(seconds):
    return None if seconds is None else START + timedelta(seconds=seconds)


def pod(name):
    """A name that ends in `!` is that of a pod that is exiting."""
    exiting = {"deletionTimestamp": at(3600).isoformat()} if name.endswith("!") else {}
    spec = {"priority": PRIORITIES[name.rstrip("!")], "terminationGracePeriodSeconds": 3600}
    return Pod({"metadata": {"name": name} | exiting, "spec": spec})


def turns(names, now, deadline):
    due = due_pods(list(map(pod, names.split())), START, at(now), at(deadline))
    return {turn.pod.metadata["name"]: turn.deadline for turn in due}


@pytest.mark.parametrize(
    ("names", "now", "deadline", "due"),
    [
        pytest.param("agent dns app", 0, None, "app", id="ordinary pods go first"),
        pytest.param("agent dns", 0, None, "dns", id="then the cluster-critical"),
        pytest.param("agent", 0, None, "agent", id="then the node-critical"),
        pytest.param("agent dns app", 299, None, "app", id="a blocked pod holds the others up"),
        pytest.param("agent dns app", 300, None, "app dns", id="but only for five minutes"),
        pytest.param("agent dns app", 600, None, "app dns agent", id="and the last for ten"),
        pytest.param("agent app!", 900, None, "app!", id="an exiting pod keeps what it needs"),
        pytest.param("agent dns app!", 62, 120, "app!", id="so it does before a deadline"),
        pytest.param("agent dns app!", 63, 120, "app! dns", id="until the next tier must go"),
        pytest.param("agent dns! app!", 84, 120, "app! dns! agent", id="and then the last"),
        pytest.param("agent dns app", 0, 10, "app dns agent", id="with no time all go at once"),
        pytest.param("agent! app", 0, 120, "app agent!", id="one that is exiting anyway can be hurried"),
    ],
)
def test_critical_pods_wait_for_the_others_but_not_for_ever(names, now, deadline, due):
    assert list(turns(names, now, deadline)) == due.split()


@pytest.mark.parametrize(
    ("names", "now", "grace"),
    [("app", 0, 105), ("app agent", 0, 84), ("app dns agent", 0, 63), ("agent", 84, 21)],
)
def test_the_first_tiers_grace_leaves_time_for_the_later_ones(names, now, grace):
    deadline = turns(names, now, 120)[names.split()[0]]
    assert fitted_grace(3600, (deadline - at(now)).total_seconds()) == grace
