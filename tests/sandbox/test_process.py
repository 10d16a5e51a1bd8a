import http.client
import json
import signal
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from botocore.exceptions import ConnectionClosedError

from tenon.sandbox.aws import Sandbox
from tenon.sandbox.remote.client import RemoteSandbox
from tenon.sandbox.remote.listener import HttpListener
from tests.sandbox.account import Account, refused, tagged
from tests.support.sandbox_process import SANDBOX_AWS, sandbox_process

ROOT = Path(__file__).parents[2]
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    prices = tmp_path_factory.mktemp("prices") / "prices.csv"
    prices.write_text("instance_type,on_demand_usd_per_hour\nm5.large,0.1\n")
    with sandbox_process(prices=prices) as running:
        yield Account(running)


@pytest.fixture
def remote(process):
    yield process
    process.faults.clear()
    process.sqs.purge_queue(QueueUrl=process.queue)
    process.sandbox.calls.reset()


def test_the_catalog_reads_the_same_over_http_as_in_process(remote, aws):
    query = {"InstanceTypes": ["p5.48xlarge", "inf2.xlarge", "c6gd.medium"]}
    here, there = (account.ec2.describe_instance_types(**query)["InstanceTypes"] for account in (aws, remote))
    assert here == there
    assert remote.ec2.describe_spot_price_history()["SpotPriceHistory"][0]["SpotPrice"] == "0.035000"


def test_a_lost_reply_closes_the_connection_and_the_truth_can_be_asked(remote):
    request = remote.request(TagSpecifications=tagged("instance", team="a"))
    remote.faults.lose_replies(count=1)
    remote.faults.lag_reads(1000)
    with pytest.raises(ConnectionClosedError):
        remote.ec2.create_fleet(**request)

    newest = remote.sandbox.instances("running")[-1]
    assert newest.tags["team"] == "a"
    assert newest.id not in [instance["InstanceId"] for instance in remote.listed()]
    [call] = remote.sandbox.calls.recent("ec2:CreateFleet")
    assert call.params["TagSpecifications"] == request["TagSpecifications"]
    assert remote.sandbox.calls["ec2:CreateFleet"] == 1


def test_every_fault_arrives_as_it_was_given(remote):
    local = Sandbox().faults
    for faults in (local, remote.faults):
        faults.no_capacity("m5.*", capacity_type="spot", remaining=2)
        faults.fail("iam:*", "Oops", share=0.5, count=3)
        faults.deny("ec2:DescribeInstances")
        faults.lag_reads(2.5)
        faults.duplicate_messages(0.25)
        faults.never_ready()
    assert remote.faults.active() == local.active()
    with refused("UnauthorizedOperation"):
        remote.listed()


def test_events_are_queued_in_bulk(remote):
    ids = remote.sandbox.interrupt_many("spot-interruption", [f"i-{n}" for n in range(2000)])
    remote.sandbox.enqueue(["junk"])
    assert [json.loads(message["Body"])["id"] for message in remote.receive(VisibilityTimeout=1000)] == ids[
        :10
    ]
    assert remote.sandbox.queue_depth() == (1991, 10)


def test_a_refused_control_says_why(remote):
    with pytest.raises(ValueError, match="state must be one of"):
        remote.sandbox.interrupt("state-change", "i-1", state="asleep")


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        pytest.param("/_sandbox/absent", "{}", JSON, 404, id="an unknown control"),
        pytest.param("/_sandbox/enqueue", '{"bodies": ["x"]}', {}, 400, id="a form from a web page"),
        pytest.param("/_sandbox/enqueue", "[", JSON, 400, id="broken JSON"),
        pytest.param(
            "/_sandbox/enqueue", '{"bodies": ["x", 1]}', JSON, 400, id="one bad item among good ones"
        ),
        pytest.param(
            "/_sandbox/faults/inject",
            '{"fault": {"kind": "denied", "action": 5}}',
            JSON,
            400,
            id="a mistyped fault",
        ),
        pytest.param("/", "Action=DescribeInstances", {}, 403, id="an unsigned AWS call"),
    ],
)
def test_a_bad_request_changes_nothing(remote, path, body, headers, status):
    with closing(http.client.HTTPConnection(remote.sandbox.url.removeprefix("http://"))) as link:
        link.request("POST", path, body, headers)
        assert link.getresponse().status == status
    assert (remote.faults.active(), remote.sandbox.queue_depth()) == ((), (0, 0))


def test_one_connection_serves_many_requests_until_one_is_not_http(remote):
    port = int(remote.sandbox.url.rpartition(":")[2])
    request = b"POST /_sandbox/queue-depth HTTP/1.1\r\nContent-Type: application/json\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        link.sendall(request * 2 + b"nonsense\r\n")
        statuses = [part[:3] for part in replies.read().split(b"HTTP/1.1 ")[1:]]
    assert statuses == [b"200", b"200", b"400"]


@pytest.mark.parametrize(
    "address", ["0.0.0.0:0", ":0", "[::]:0", "host.invalid:0", "127.0.0.1", "127.0.0.1:65536"]
)
def test_only_a_loopback_address_is_listened_on(monkeypatch, address):
    monkeypatch.setattr(HttpListener, "server_bind", lambda _: pytest.fail("it went on to bind"))
    with pytest.raises(ValueError, match="loopback only"):
        HttpListener(address, None)


def test_sigterm_ends_the_process_cleanly():
    with subprocess.Popen(SANDBOX_AWS, stdout=subprocess.PIPE, text=True, cwd=ROOT) as child:
        try:
            assert RemoteSandbox(child.stdout.readline().strip()).instances() == []
        finally:
            child.send_signal(signal.SIGTERM)
    assert child.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        pytest.param(
            ["--prices", "pyproject.toml"], "pyproject.toml:1: needs a header", id="not a price file"
        ),
        pytest.param(["--register-nodes"], "need each other", id="nodes without a cluster"),
    ],
)
def test_bad_arguments_are_a_usage_error(arguments, complaint):
    command = [*SANDBOX_AWS, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert result.returncode == 2
    assert complaint in result.stderr
