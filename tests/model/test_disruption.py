from datetime import UTC, datetime, timedelta

import pytest

from tenon.model.disruption.holds import PodBudget, PodBudgets, PodFacts, is_local_storage, pod_holds
from tenon.model.disruption.policy import BudgetReason
from tenon.model.errors import InvalidInput
from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, Requirement
from tests.support.manifests import make_pool

MONDAY_NOON = datetime(2026, 12, 28, 12, tzinfo=UTC)
OFFICE = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
WEB = (Requirement.one_of("app", "web"),)


@pytest.mark.parametrize(
    ("budgets", "size", "hours_later", "allowed"),
    [
        pytest.param(None, 50, 0, 5, id="the default is a tenth"),
        pytest.param(None, 51, 0, 6, id="a percentage is rounded up"),
        pytest.param([], 50, 0, 50, id="an empty list sets no limit"),
        pytest.param([{"nodes": "20%"}, {"nodes": 3}], 50, 0, 3, id="the strictest wins"),
        pytest.param([{"nodes": "0", "reasons": ["Empty"]}], 50, 0, 50, id="another reason's does not apply"),
        pytest.param([{"nodes": "0", "reasons": ["Empty", "Drifted"]}], 50, 0, 0, id="its own does"),
        pytest.param([OFFICE], 50, 0, 0, id="within a schedule"),
        pytest.param([OFFICE], 50, -3, 0, id="at its start"),
        pytest.param([OFFICE], 50, -3.01, 50, id="before it"),
        pytest.param([OFFICE], 50, 5, 50, id="at its end"),
        pytest.param([OFFICE], 50, -24, 50, id="on a Sunday"),
        pytest.param([OFFICE | {"schedule": "@daily", "duration": "12h30m"}], 50, 0, 0, id="a macro"),
    ],
)
def test_how_many_drifted_nodes_the_budgets_allow(budgets, size, hours_later, allowed):
    policy = make_pool(disruption={} if budgets is None else {"budgets": budgets}).disruption
    assert policy.allowance(BudgetReason.DRIFTED, size, MONDAY_NOON + timedelta(hours=hours_later)) == allowed


@pytest.mark.parametrize("schedule", ["at nine", "0 9 * *", "0 0 9 * * *", "61 * * * *", "@sometimes"])
def test_a_schedule_that_is_not_cron_is_refused(schedule):
    with pytest.raises(InvalidInput, match=r"budgets\[0\]\.schedule.*cron"):
        make_pool(disruption={"budgets": [OFFICE | {"schedule": schedule}]})


def test_the_policy_drifts_nothing():
    strict = make_pool(
        disruption={"consolidateAfter": "Never", "budgets": [OFFICE]}, terminationGracePeriod="1h"
    )
    assert strict.drift_fields() == make_pool().drift_fields()


@pytest.mark.parametrize(
    ("fields", "budgets", "words"),
    [
        ({}, [], ""),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true", SAFE: "true"}}, [], "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "1h1s"}}, [], "do-not-disrupt"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "59m"}}, [], ""),
        (
            {"annotations": {"karpenter.sh/do-not-disrupt": "true"}, "owner_kinds": ("DaemonSet",)},
            [],
            "do-not-disrupt",
        ),
        ({"annotations": {SAFE: "false"}, "owner_kinds": ("DaemonSet",), "local_volumes": ("logs",)}, [], ""),
        ({"annotations": {SAFE: "on-completion"}}, [], "safe-to-evict: on-completion"),
        ({"owner_kinds": ()}, [], "no controller"),
        ({"owner_kinds": ("Workflow",)}, [], "belongs to a Workflow"),
        (
            {
                "owner_kinds": (),
                "local_volumes": ("a",),
                "namespace": "kube-system",
                "annotations": {SAFE: "true"},
            },
            [],
            "",
        ),
        ({"local_volumes": ("a", "b"), "annotations": {f"{SAFE}-local-volumes": "a"}}, [], "its volume b"),
        ({"local_volumes": ("a", "b"), "annotations": {f"{SAFE}-local-volumes": "b, a"}}, [], ""),
        ({"namespace": "kube-system"}, [PodBudget("default", "web", WEB, 1)], "kube-system"),
        ({"namespace": "kube-system"}, [PodBudget("kube-system", "web", WEB, 1)], ""),
        (
            {"annotations": {SAFE: "true"}},
            [PodBudget("default", "web", WEB, 0)],
            "web, which allows no eviction",
        ),
        ({}, [PodBudget("default", "all", (), 0)], "all, which"),
        ({}, [PodBudget("default", "none", None, 0)], ""),
        ({}, [PodBudget("default", "rest", (Requirement("app", Operator.NOT_IN, ("web",)),), 0)], ""),
        ({}, [PodBudget("default", "web", WEB, 1), PodBudget("default", "all", (), 1)], "several"),
    ],
)
def test_what_holds_a_pod_an_hour_after_its_start(fields, budgets, words):
    pod = PodFacts("default", Labels({"app": "web"}), {}, ("ReplicaSet",), ())._replace(**fields)
    holds = pod_holds("web-1", pod, timedelta(hours=1), PodBudgets(budgets))
    assert [words in hold.reason for hold in holds] == ([True] if words else [])


def test_only_what_is_on_the_nodes_disk_is_local_storage():
    volumes = [
        {"hostPath": {"path": "/"}},
        {"emptyDir": {}},
        {"emptyDir": None},
        {"emptyDir": {"medium": "Memory"}},
        {"configMap": {}},
    ]
    assert list(map(is_local_storage, volumes)) == [True, True, True, False, False]
