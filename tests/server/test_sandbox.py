import json
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import get_args

import pytest
from typer.testing import CliRunner

from tenon.cli.commands.sandbox import FaultKind
from tenon.cli.main import cli
from tenon.model import labels
from tenon.model.errors import InvalidInput, NoCapacity, NotFound, Unavailable
from tenon.sandbox.faults import KINDS
from tenon.sandbox.remote.client import RemoteSandbox
from tenon.server.services.sandbox import spelled
from tenon.v1 import sandbox_pb2
from tenon.v1.cloud_provider_pb2 import CreateRequest, GetInstanceTypesRequest, IsDriftedRequest
from tenon.v1.sandbox_pb2_grpc import SandboxServiceStub
from tests.sandbox.account import Account, refused
from tests.support.programs import free_port
from tests.support.server import ROOT, TENON, refusal, running_server


@pytest.fixture(scope="module")
def running():
    def add_queue(app):
        app.aws.sandbox.session().client("sqs").create_queue(QueueName="unused")

    # These tests read the events themselves, so the server must poll elsewhere.
    with running_server(prepare=add_queue, interruption_queue="unused") as server:
        server.account = Account(server.aws)
        yield server


@pytest.fixture
def server(running):
    yield running
    running.aws.faults.clear()
    running.account.sqs.purge_queue(QueueUrl=running.account.queue)


def run(line):
    result = CliRunner().invoke(cli, ["sandbox", *line.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def sandbox(server, line):
    return run(f"{line} --server {server.address}")


def create(server, name, **fields):
    return server.provider.Create(CreateRequest(name=name, node_pool="default", **fields)).instances


def events(server):
    return [json.loads(message["Body"]) for message in server.account.receive()]


def test_the_protocol_the_command_and_the_sandbox_know_the_same_faults():
    in_protocol = {spelled(sandbox_pb2.FaultKind, number) for number in sandbox_pb2.FaultKind.values()[1:]}
    assert in_protocol == set(get_args(FaultKind)) == set(KINDS)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        pytest.param(
            "no-capacity --instance-type m7g.* --remaining 2",
            "instance-type=m7g.* zone=* capacity-type=* remaining=2",
            id="no capacity",
        ),
        pytest.param(
            "throttle --action sts:* --share 0.2 --count 5", "action=sts:* share=0.2 count=5", id="throttle"
        ),
        pytest.param("lost-reply --action ec2:CreateFleet", "action=ec2:CreateFleet", id="lost reply"),
        pytest.param("outage --action sqs:*", "action=sqs:*", id="outage"),
        pytest.param("denied --action iam:PassRole", "action=iam:PassRole", id="denied"),
        pytest.param("error --action sts:* --code InternalError", "code=InternalError", id="error"),
        pytest.param("lag --seconds 2.5", "seconds=2.5", id="lag"),
        pytest.param("duplicates", "share=1.0", id="duplicates"),
        pytest.param("never-registers", "never-registers", id="never registers"),
        pytest.param("never-ready", "never-ready", id="never ready"),
    ],
)
def test_each_fault_is_injected_shown_and_cleared_alone(server, arguments, shown):
    kind = arguments.split()[0]
    other = "duplicates" if kind.startswith("never") else "never-ready"
    sandbox(server, f"inject {other}")
    sandbox(server, f"inject {arguments}")
    assert [fault.kind for fault in server.aws.faults.active()] == [other, kind]
    assert shown in sandbox(server, "status").stdout

    sandbox(server, f"clear {kind}")
    assert [fault.kind for fault in server.aws.faults.active()] == [other]
    assert sandbox(server, "clear").stdout == "No fault is in force.\n"


def test_an_injected_fault_reaches_create():
    with running_server() as server:
        sandbox(server, "inject no-capacity --capacity-type spot")
        assert create(server, "falls-back")[0].capacity_type == "on-demand"
        sandbox(server, "inject no-capacity")
        assert isinstance(refusal(server.provider.Create, CreateRequest(name="none")), NoCapacity)


@pytest.mark.parametrize(
    ("line", "error", "complaint"),
    [
        pytest.param(
            "inject throttle --zone us-east-1a", InvalidInput, "takes no zone", id="a setting of another kind"
        ),
        pytest.param(
            "inject throttle --code X", InvalidInput, "code must be left out", id="a code for a throttle"
        ),
        pytest.param(
            "inject throttle --share 0", InvalidInput, "share must be above 0", id="a share of nothing"
        ),
        pytest.param("inject lag", InvalidInput, "needs its seconds", id="a lag of no length"),
        pytest.param(
            "interrupt spot-interruption nobody",
            NotFound,
            "no living instance 'nobody'",
            id="an unknown target",
        ),
        pytest.param(
            "interrupt state-change --state asleep",
            InvalidInput,
            "state must be one of",
            id="an unknown state",
        ),
        pytest.param(
            "interrupt spot-interruption --state stopped",
            InvalidInput,
            "only a state change",
            id="a state for a warning",
        ),
        pytest.param(
            "interrupt state-change --starts-in 0",
            InvalidInput,
            "only a scheduled change",
            id="a start for a state change",
        ),
        pytest.param(
            "interrupt scheduled-change --starts-in 999999999",
            InvalidInput,
            "to a year",
            id="a start decades away",
        ),
        pytest.param(
            "status --sandbox-url http://host.invalid:80",
            InvalidInput,
            "on loopback",
            id="a sandbox elsewhere",
        ),
        pytest.param(
            "status --sandbox-url {closed}",
            Unavailable,
            "no sandbox answers",
            id="a sandbox that is not running",
        ),
    ],
)
def test_a_bad_command_says_why_and_changes_nothing(server, line, error, complaint):
    create(server, "bystander")
    with pytest.raises(error, match=complaint):
        sandbox(server, line.format(closed=f"http://127.0.0.1:{free_port()}"))
    assert (server.aws.faults.active(), server.aws.queue_depth()) == ((), (0, 0))


def test_a_request_without_a_kind_is_refused(server):
    stub = SandboxServiceStub(server.channel)
    assert "FAULT_KIND_THROTTLE" in str(refusal(stub.InjectFault, sandbox_pb2.InjectFaultRequest()))
    assert "kind: must be" in str(refusal(stub.ClearFaults, sandbox_pb2.ClearFaultsRequest(kind=99)))


def test_an_instance_is_interrupted_by_any_of_its_names(server):
    create(server, "pair", count=2)
    first, newest = server.aws.instances()[-2:]
    for target in ("pair", first.id, first.provider_id, first.private_dns_name, ""):
        sandbox(server, f"interrupt rebalance-recommendation {target}")
    assert [event["detail"]["instance-id"] for event in events(server)] == [
        first.id,
        newest.id,
        *[first.id] * 3,
        newest.id,
    ]


def test_an_event_carries_its_details(server):
    [instance] = create(server, "detailed")
    before = datetime.now(UTC).replace(microsecond=0)
    sandbox(server, "interrupt scheduled-change detailed --starts-in 3600")
    after = datetime.now(UTC)
    sandbox(server, "interrupt state-change detailed --state stopped --sns")

    scheduled, wrapped = events(server)
    assert before <= parsedate_to_datetime(scheduled["detail"]["startTime"]) - timedelta(hours=1) <= after
    assert json.loads(wrapped["Message"])["detail"]["state"] == "stopped"
    shown = json.loads(sandbox(server, "status -o json").stdout)["instances"][-1]
    assert (shown["providerId"], shown["name"], shown["state"]) == (
        instance.provider_id,
        "detailed",
        "stopped",
    )


def test_new_images_drift_an_instance_at_once(server):
    (instance,) = create(server, "outdated")
    sandbox(server, "release-images")
    assert server.provider.IsDrifted(IsDriftedRequest(provider_id=instance.provider_id)).reason == "AMIDrift"


def test_a_reservation_and_its_end_show_at_once(server):
    request = GetInstanceTypesRequest(
        node_pool="reserved",
        requirements=[{"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["reserved"]}],
        manifests=(ROOT / "examples/capacity/reservations.yaml").read_text(),
    )

    def reserved():
        return [own.name for own in server.provider.GetInstanceTypes(request).instance_types]

    assert reserved() == []
    reservation = sandbox(server, "reserve m6i.xlarge --tag team=search").stdout.strip()
    assert reserved() == ["m6i.xlarge"]
    sandbox(server, f"cancel-reservation {reservation}")
    assert reserved() == []


def test_a_sandbox_of_its_own_is_controlled_by_url_and_not_through_the_server(monkeypatch):
    command = [*TENON, "sandbox", "aws", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            aws = Account(RemoteSandbox(process.stdout.readline().strip()))
            monkeypatch.setenv("AWS_ENDPOINT_URL", aws.sandbox.url)
            with (
                running_server(sandbox=False, cluster_name="sandbox") as server,
                pytest.raises(InvalidInput, match="runs without --sandbox"),
            ):
                sandbox(server, "status")

            monkeypatch.setenv("TENON_SANDBOX_URL", aws.sandbox.url)
            aws.launch()
            warnings = run("interrupt spot-interruption").stderr
            assert "spot instances only" in warnings
            assert "--interruption-queue sandbox" in warnings
            assert len(aws.receive()) == 1
            run("inject throttle")
            with refused("RequestLimitExceeded"):
                aws.listed()
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_shift_closes_its_zone_by_the_time_that_the_command_returns(server):
    sandbox(server, "shift us-east-1a --expires-in 600")
    assert server.app.cloud.zonal_shifts.zones == {"us-east-1a"}
    sandbox(server, "end-shift")
    assert server.app.cloud.zonal_shifts.zones == set()
