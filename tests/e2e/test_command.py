"""The `tenon` command, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.manifests import as_text, class_manifest, pool_manifest
from tests.support.programs import eventually, require
from tests.support.sandbox_process import sandbox_process
from tests.support.server import ROOT, TENON, server_process, tenon


@pytest.fixture(scope="module")
def server():
    with server_process("--sandbox", "-f", "examples/pools", "--hints") as running:
        yield running


def one_line_error(result, status):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    (line,) = [each for each in result.stderr.splitlines() if not each.startswith("{")]
    return line


def hinted_lines(text):
    return [line for line in text.splitlines() if line.startswith("  ") and "#" not in line]


def run_hint(line, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.check_output(line, shell=True, text=True, cwd=folder, env=environment)


def test_the_printed_hints_list_launch_delete_and_simulate(server):
    require("grpcurl")
    text, reach = eventually(server.output, "the hints"), ("--server", server.address)
    others = tenon("instances", "create", "others", "--node-pool", "default", "--count", 30, *reach)
    listed, created, deleted, plan, left = (run_hint(line, ROOT) for line in hinted_lines(text))
    assert left.count(" others ") == 30, others.stderr
    assert tenon("instances", "delete", "others", *reach).returncode == 0
    assert [each["name"] for each in json.loads(listed)["instanceTypes"]] == ["m7g.large", "m7i.large"]
    provider_id = json.loads(created)["instance"]["providerId"]
    assert provider_id.startswith("aws:///") and provider_id not in left
    assert json.loads(deleted) == {} and "default-1" in plan


def test_the_hints_work_for_a_socket_too(tmp_path):
    require("grpcurl")
    with server_process("--sandbox", "--hints", listen=f"unix:{tmp_path}/a b") as running:
        text = eventually(running.output, "the hints")
        line = next(each for each in text.splitlines() if "GetInstanceTypes" in each)
        assert "m7g.large" in subprocess.check_output(line, shell=True, text=True)


def test_the_hints_of_a_read_only_server_with_tls_all_work(tmp_path):
    require("grpcurl")
    authority = Authority()
    cert, key, ca = authority.issue("tenon.example").write(tmp_path / "server")
    authority.issue("client").write(tmp_path)
    for name in ("examples", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    tls = ("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca)
    with server_process("--sandbox", "--hints", "--read-only", *tls) as running:
        lines = hinted_lines(eventually(running.output, "the hints"))
        listed, plan = (run_hint(line, tmp_path) for line in lines)
    assert "m7g.large" in listed and "default-1" in plan


def test_help_shows_long_flags_whole_and_in_sections_on_a_narrow_terminal():
    text = tenon("serve", "--help", environment={"COLUMNS": "80"}).stdout
    section = text.partition("\nInterruptions:\n")[2].partition("\n\n")[0]
    assert "--scheduled-change-lead-seconds" in section and "--listen" not in section
    assert "--no-inline-manifests" in text and "…" not in text
    assert "..." not in tenon("--help", environment={"COLUMNS": "80"}).stdout.partition("Commands:")[2]


def test_instances_are_created_listed_and_deleted_through_a_server(server):
    def instances(*arguments):
        return tenon("instances", *arguments, environment={"TENON_SERVER": server.address})

    made = instances(
        "create", "pair", "--node-pool", "raid0", "--count", 2, "--resources", "cpu=3", "-o", "json"
    )
    ids = [each["providerId"] for each in json.loads(made.stdout)["instances"]]
    assert "'typo'" in one_line_error(instances("delete", "pair", "typo"), 2)
    rows = instances("list", "--node-pool", "raid0").stdout.splitlines()[1:]
    assert sorted(row.split()[0] for row in rows) == sorted(ids) and len(ids) == 2
    assert instances("delete", "pair").stdout.count("is terminating") == 2


def test_instance_types_are_the_same_from_a_server_and_without(server):
    asked = ("instance-types", "--node-pool", "kvm", "-l", "karpenter.k8s.aws/instance-cpu<5", "-o", "json")
    local = tenon(*asked, "--sandbox", "-f", "examples/pools")
    assert json.loads(local.stdout)["instanceTypes"]
    remote = tenon(*asked, "--server", server.address, "--reserved-enis", 1)
    assert remote.stdout == local.stdout and "--reserved-enis has no effect" in remote.stderr


@pytest.mark.parametrize("command", ["instance-types", "instances list"], ids=["long output", "short output"])
def test_a_reader_that_has_gone_is_not_taken_for_unschedulable_pods(server, command):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [*TENON, *command.split(), "--server", server.address]
    result = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_fault_has_a_status_of_its_own():
    script = "from tenon.cli import main; main.cli = lambda **_: 1 / 0; main.main()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 70 and "ZeroDivisionError" in result.stderr


@pytest.mark.parametrize(("prices", "shown"), [("", "~"), ("m5.large,0.096", "0.0960")])
def test_the_table_marks_estimates(tmp_path, prices, shown):
    (tmp_path / "p.csv").write_text(f"instance_type,on_demand_usd_per_hour\n{prices}")
    given = ("--prices", tmp_path / "p.csv") if prices else ()
    table = tenon(
        "instance-types", "--sandbox", "-l", "node.kubernetes.io/instance-type=m5.large", *given
    ).stdout
    on_demand, spot = table.splitlines()[1].split()[7:9]
    assert (on_demand[: len(shown)], spot[0]) == (shown, "~")  # The sandbox's spot prices are invented.
    assert "estimate" in table


def test_validate_names_what_it_read_and_the_place_of_a_fault(tmp_path):
    good = tenon("validate", "-f", "-", input=as_text(pool_manifest(), class_manifest()))
    assert (good.returncode, good.stdout.count("is valid"), good.stderr) == (0, 2, "")
    (tmp_path / "bad.yaml").write_text(as_text(class_manifest(alias="bottlerocket@latest", userData="[[")))
    line = one_line_error(tenon("validate", "-f", tmp_path), 2)
    assert "bad.yaml:" in line and "EC2NodeClass/default: spec.userData" in line


NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.mark.parametrize(
    ("arguments", "environment", "status", "text"),
    [
        pytest.param("validate -f missing.yaml", {}, 2, "missing.yaml: cannot be read", id="no such file"),
        pytest.param("instance-types --sandbox -l a=(", {}, 2, "selector", id="a bad selector"),
        pytest.param("instances create \udcff", {}, 2, "not valid UTF-8", id="bytes that are not text"),
        pytest.param("instances create a --resources cpu=1,cpu=2", {}, 2, "twice", id="a repeated resource"),
        pytest.param("serve", {}, 2, "--cluster-name: required", id="no cluster"),
        pytest.param("serve --sandbox", {"TENON_CLUSTER_DNS": "x"}, 2, "--cluster-dns", id="a bad variable"),
        pytest.param("instance-types", {"AWS_DEFAULT_REGION": None}, 3, "set AWS_REGION", id="no region"),
        pytest.param("instance-types", {"AWS_PROFILE": "nope"}, 3, "AWS_PROFILE", id="no such profile"),
        pytest.param("serve --cluster-name c --listen 127.0.0.1:0", NO_KEYS, 3, "credentials", id="no keys"),
        pytest.param("instances list --server 127.0.0.1:9", {}, 3, "no server answers", id="no server"),
    ],
)
def test_what_is_missing_gets_one_line(arguments, environment, status, text):
    assert text in one_line_error(tenon(*arguments.split(), environment=environment), status)


def test_a_missing_permission_gets_one_line():
    with sandbox_process() as aws:
        aws.faults.deny("ec2:DescribeInstanceTypes")
        result = tenon("serve", "--listen", "127.0.0.1:0", environment=aws.environment)
    assert "AWS denied ec2:DescribeInstanceTypes" in one_line_error(result, 3)


def test_a_port_in_use_is_refused_and_sigterm_is_a_clean_exit(server):
    assert "--listen" in one_line_error(tenon("serve", "--sandbox", "--listen", server.address), 2)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a thread an id to signal")
def test_sigterm_stops_the_server_whichever_thread_it_reaches():
    with server_process("--sandbox") as server:
        threads = sorted(map(int, os.listdir(f"/proc/{server.process.pid}/task")))
        os.kill(next(own for own in threads if own != server.process.pid), signal.SIGTERM)
        assert server.process.wait(60) == 0


def test_validate_checks_commitments_in_a_locale_that_cannot_spell_their_names(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    file = tmp_path / "commitments.yaml"
    file.write_bytes("savingsPlans: [{name: Zoë, type: Compute, hourlyCommitment: 2, discount: 9%}]".encode())
    done = tenon("validate", "--commitments", file)
    assert (done.returncode, done.stdout) == (0, "Commitment Zo\\xeb, at $2.0000 an hour, is valid\n")
