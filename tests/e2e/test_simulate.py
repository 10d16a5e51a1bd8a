"""`tenon simulate` as a user runs it."""

import json
import os
import pty
import subprocess

import pytest

from tests.scheduler.reading.objects import as_yaml, node, pod
from tests.support.programs import free_port, require
from tests.support.server import ROOT, TENON, running_server, tenon

POOLS, SHOP = ("-f", "examples/pools"), ("-f", "examples/workloads/shop.yaml")


@pytest.fixture(scope="module")
def remote():
    with running_server() as server:
        yield "--server", server.address


def test_the_example_gives_the_same_plan_here_and_on_a_server(remote):
    here, there = (
        tenon("simulate", *where, *POOLS, *SHOP, "-o", "json") for where in (["--sandbox"], remote)
    )
    assert (here.returncode, there.returncode, here.stderr) == (0, 0, "")
    assert here.stdout == there.stdout
    plan = json.loads(here.stdout)
    assert (len(plan["placements"]), plan["unschedulable"]) == (37, [])


def test_unschedulable_pods_are_explained_and_give_status_1(remote):
    done = tenon("simulate", *remote, *POOLS, "-f", "examples/workloads")
    assert done.returncode == 1
    [line] = [line for line in done.stdout.splitlines() if "shop/reports" in line]
    assert "and 1 more" in line
    assert "did you mean" in line
    assert "37 pods placed" in done.stdout


@pytest.mark.parametrize(
    ("form", "words"), [("html", "<!DOCTYPE html>"), ("json", "café"), ("table", "caf\\xe9")]
)
def test_each_form_is_written_whatever_the_terminals_encoding(remote, form, words):
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    done = tenon(
        "simulate", *remote, "-f", "-", "-o", form, input=as_yaml(pod("café")), environment=ascii_only
    )
    assert done.returncode == 0
    assert words in done.stdout


def test_a_helm_chart_is_read_from_standard_input(remote, tmp_path):
    require("helm")
    subprocess.run(["helm", "create", tmp_path / "app"], check=True, capture_output=True)
    command = ["helm", "template", "one", tmp_path / "app", "--skip-tests", "--set", "replicaCount=2"]
    rendered = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    plan = json.loads(
        tenon("simulate", *remote, "-f", "-", "-n", "shop", "-o", "json", input=rendered).stdout
    )
    assert [each["pod"] for each in plan["placements"]] == ["shop/one-app-0", "shop/one-app-1"]


def test_existing_nodes_alone_need_no_aws():
    done = tenon("simulate", "-f", "-", input=as_yaml(node(), pod()))
    assert "1 pod placed on 0 new nodes and 1 existing node." in done.stdout
    assert "warning: there is no NodePool" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        pytest.param([], 2, "give -f PATH or --cluster", id="no input"),
        pytest.param(["-f", "-"], 2, "<stdin>:3: Pod/p: spec: expected a mapping", id="bad object"),
        pytest.param([*POOLS, "-f", "-"], 2, "<stdin>:3:", id="bad object, found before AWS is asked"),
        pytest.param(["--cluster"], 2, "--kubeconfig", id="cluster without access"),
        pytest.param([*SHOP, "--server", f"127.0.0.1:{free_port()}"], 3, "no server answers", id="no server"),
    ],
)
def test_failures_are_one_line_and_a_status(arguments, status, words):
    done = tenon("simulate", *arguments, input="kind: Pod\nmetadata: {name: p}\nspec: 3\n")
    assert (done.returncode, done.stdout) == (status, "")
    [line] = done.stderr.splitlines()
    assert words in line


def test_progress_shows_on_a_terminal_and_stays_out_of_the_result():
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [*TENON, "simulate", "-f", "-", "-o", "json"],
        input=as_yaml(node(), pod()).encode(),
        stdout=subprocess.PIPE,
        stderr=theirs,
        cwd=ROOT,
        env=os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"},
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"Starting" in shown
    assert json.loads(done.stdout)["placements"] == [{"pod": "default/p", "node": "n1"}]


def test_the_readme_shows_the_examples_savings():
    done = tenon("savings", "--sandbox", "-f", ROOT / "examples" / "cluster")
    quoted = [
        line
        for line in (ROOT / "README.md").read_text().splitlines()
        if line.startswith(("Today:", "After:"))
    ]
    assert (done.returncode, len(quoted)) == (0, 2)
    assert set(quoted) <= set(done.stdout.splitlines())
    assert "has karpenter.sh/do-not-disrupt" in done.stdout
