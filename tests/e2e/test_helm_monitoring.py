"""The chart's alerts and dashboard, as Prometheus' own promtool reads them."""

import itertools
import json
import re
import subprocess
from functools import cache
from typing import NamedTuple

import pytest
import yaml

from tests.server.operating.test_metric_table import PAGE, defined
from tests.support.chart import helm, rendered
from tests.support.programs import require

ON = {"enabled": True}
OURS = 'namespace="home",job="tenon-metrics"'
POOL = {"node_pool": "a"}
STEPS = 'tenon_disruption_steps_total{node_pool="a",reason="drift",result="%s"}'
HELD = 'tenon_disruption_held_nodes{node_pool="a",reason="%s"}'
LAUNCHES = 'tenon_launches_total{node_pool="a",outcome="%s"}'
EXPIRY = "tenon_tls_certificate_expiry_timestamp_seconds{}"


class Case(NamedTuple):
    alert: str
    # Values a minute apart, in promtool's notation.
    series: dict
    # Those of the one alert that fires, or None if none does.
    labels: dict | None
    minute: int = 20


def both(alert, series, bad, good, labels=None, minute=20):
    return [Case(alert, {series: bad}, labels or {}, minute), Case(alert, {series: good}, None, minute)]


CASES = [
    Case("TenonHasNoLeader", {}, {}),
    Case("TenonHasNoLeader", {"tenon_leader{}": "1x5 stale"}, {}),
    Case("TenonHasNoLeader", {'tenon_leader{pod="a"}': "0x20", 'tenon_leader{pod="b"}': "0x20"}, {}),
    Case("TenonHasNoLeader", {'tenon_leader{pod="a"}': "1x20", 'tenon_leader{pod="b"}': "1x20"}, {}),
    Case("TenonHasNoLeader", {'tenon_leader{pod="a"}': "1x18 stale", 'tenon_leader{pod="b"}': "0x20"}, None),
    Case("TenonHasNoLeader", {'tenon_leader{pod="a"}': "1x20", 'tenon_leader{pod="b"}': "0x20"}, None),
    *both("TenonIsDown", "tenon_build_info{}", "1x5 stale", "1x20", {"job": "tenon-metrics"}),
    *both("TenonHoldsFailedNodesBack", "tenon_interruptions_held_back{}", "3x20", "0x20"),
    *both("TenonManifestsAreFaulty", "tenon_manifests_valid{}", "0x20", "1x20"),
    *both("TenonCannotReadEC2", 'tenon_cache_age_seconds{job_name="instances"}', "0+60x20", "30x20"),
    Case("TenonCannotReadEC2", {'tenon_cache_age_seconds{job_name="spot-prices"}': "0+60x20"}, None),
    *both(
        "TenonCannotReadItsQueue",
        'tenon_interruption_queue_up{queue="q"}',
        "0x20",
        "1x18 0 0",
        {"queue": "q"},
    ),
    *both(
        "TenonInstancesAreUnregistered", 'tenon_unregistered_instances{node_pool="a"}', "1x20", "0x20", POOL
    ),
    *both(
        "TenonInstancesNeverJoin",
        'tenon_unregistered_terminations_total{node_pool="a"}',
        "0+1x20",
        "7x5 8x15",
        POOL,
    ),
    *both("TenonInstancesAreOrphaned", 'tenon_instances_orphaned{node_pool="a"}', "1x70", "0x70", POOL, 70),
    *both("TenonPoolCannotGrow", 'tenon_node_group_problems{node_pool="a"}', "1x20", "0x20", POOL),
    *both("TenonLaunchesFail", LAUNCHES % "no_capacity", "0+1x20", "9x20", POOL),
    Case("TenonLaunchesFail", {LAUNCHES % "no_capacity": "0+1x20", LAUNCHES % "launched": "0+1x20"}, None),
    Case("TenonLaunchesFail", {LAUNCHES % "limit_exceeded": "0+1x20"}, None),
    *both("TenonStepsAreCalledOff", STEPS % "called-off", "0+1x20", "7x5 8x15", POOL | {"reason": "drift"}),
    Case("TenonStepsAreCalledOff", {STEPS % "finished": "0+1x20"}, None),
    *both("TenonNodesAreHeld", HELD % "drift", "1x1450", "0x100 1x1350", POOL | {"reason": "drift"}, 1450),
    Case("TenonNodesAreHeld", {HELD % "drift": "1x1450", STEPS % "finished": "0+1x1450"}, None, 1450),
    Case("TenonNodesAreHeld", {HELD % "savings": "1x1450"}, None, 1450),
    *both(
        "TenonDisruptionKeepsFailing",
        'tenon_interruption_step_failures_total{step="s"}',
        "0+1x40",
        "0+1x5 5x35",
        {"step": "s"},
        40,
    ),
    *both("TenonCertificateExpires", EXPIRY, f"{6 * 86400}x70", f"{8 * 86400}x70", minute=70),
]


@cache
def monitoring(read_only=False):
    return rendered(clusterName="c", readOnly=read_only, prometheusRule=ON, grafanaDashboard=ON)


def rules_of(objects):
    return {rule["alert"]: rule for rule in objects["PrometheusRule/tenon"]["spec"]["groups"][0]["rules"]}


def alerts():
    return rules_of(monitoring()) | rules_of(monitoring(read_only=True))


def panels():
    [text] = monitoring()["ConfigMap/tenon-grafana"]["data"].values()
    return json.loads(text)["panels"]


def queries():
    found = (target["expr"] for panel in panels() for target in panel.get("targets", ()))
    return [re.sub(r"\$__(range|rate_interval)", "5m", query) for query in found]


def promtool(folder, *arguments, **files):
    require("promtool")
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    result = subprocess.run(["promtool", *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def unit_test(case, rule):
    series = [
        {"series": name.replace("{", "{" + OURS + ","), "values": values}
        for name, values in case.series.items()
    ]
    # Another release, whose health must not hide this one's faults.
    series += [
        {"series": name + '{namespace="other",job="tenon-metrics"}', "values": "1x20"}
        for name in ("tenon_leader", "tenon_build_info")
    ]
    expected = []
    if case.labels is not None:
        leading = sum(values == "1x20" for values in case.series.values())
        words = {"$value": str(leading)} | {f"$labels.{key}": value for key, value in case.labels.items()}
        summary = re.sub(r"{{ (\S+) }}", lambda match: words[match[1]], rule["annotations"]["summary"])
        labels = case.labels | {"namespace": "home", "severity": rule["labels"]["severity"]}
        expected = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
    check = {"eval_time": f"{case.minute}m", "alertname": case.alert, "exp_alerts": expected}
    return {"interval": "1m", "input_series": series, "alert_rule_test": [check]}


def test_each_alert_fires_when_it_should_and_is_otherwise_silent(tmp_path):
    rules = alerts()
    assert {(case.alert, case.labels is None) for case in CASES} == set(
        itertools.product(rules, (True, False))
    )
    files = {}
    for name, rule in rules.items():
        files[f"{name}.rules"] = {"groups": [{"name": "tenon", "rules": [rule]}]}
        tests = [unit_test(case, rule) for case in CASES if case.alert == name]
        files[name] = {"rule_files": [f"{name}.rules"], "tests": tests}
    promtool(tmp_path, "test", "rules", *rules, **files)


def test_each_query_of_the_dashboard_parses(tmp_path):
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries())]
    assert len(rules) > 20
    promtool(tmp_path, "check", "rules", "rules", rules={"groups": [{"name": "tenon", "rules": rules}]})


def test_queries_name_only_this_releases_metrics_and_their_labels():
    exported = {
        name + "_bucket" * is_histogram: {*labels, *["le"] * is_histogram}
        for name, (labels, is_histogram) in defined().items()
    }
    for query in (*queries(), *(rule["expr"] for rule in alerts().values())):
        selectors = re.findall(r'(\w+){namespace="home", job="tenon-metrics"(.*?)}', query)
        assert [name for name, _ in selectors] == re.findall(r"tenon_\w+", query) != []
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        for name, matchers in selectors:
            assert {*grouped, *re.findall(r"(\w+)[=!]", matchers)} <= exported[name], query


def test_no_two_panels_overlap():
    cells = [
        (box["x"] + across, box["y"] + down)
        for box in (panel["gridPos"] for panel in panels())
        for across, down in itertools.product(range(box["w"]), range(box["h"]))
    ]
    assert (len(cells), max(cells)[0]) == (len(set(cells)), 23)


def test_the_docs_list_each_alert():
    assert set(re.findall(r"^\| `(Tenon\w+)`", PAGE, re.MULTILINE)) == set(alerts())


@pytest.mark.parametrize(("read_only", "alert"), [(False, "TenonHasNoLeader"), (True, "TenonIsDown")])
def test_a_read_only_release_needs_no_leader(read_only, alert):
    assert rules_of(monitoring(read_only)).keys() & {"TenonHasNoLeader", "TenonIsDown"} == {alert}


@pytest.mark.parametrize("values", [{}, {"prometheusRule": None, "grafanaDashboard": None}])
def test_both_are_off_by_default_and_with_the_values_of_an_earlier_release(values):
    assert not rendered(clusterName="c", **values).keys() & {
        "PrometheusRule/tenon",
        "ConfigMap/tenon-grafana",
    }


def test_alerts_can_be_left_out_and_can_follow_another_scraper():
    given = ON | {"without": ["TenonNodesAreHeld"]}
    rules = rules_of(rendered(clusterName="c", prometheusRule=given, metricsSelector='app="t", a=~"b|c"'))
    assert rules_of(monitoring()).keys() - rules.keys() == {"TenonNodesAreHeld"}
    assert all('{app="t", a=~"b|c"' in rule["expr"] for rule in rules.values())
    misspelt = helm(
        "template", "tenon", values={"clusterName": "c", "prometheusRule": ON | {"without": ["X"]}}
    )
    assert 'prometheusRule.without names "X"' in misspelt.stderr
