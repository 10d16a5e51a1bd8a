"""A server's process as an operator meets it: its refusal to start, its metrics, its log and its end."""

import base64
import json
import signal
import socket
import threading
from contextlib import contextmanager

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tenon.sandbox import seed
from tenon.sandbox.aws import Sandbox
from tenon.sandbox.remote.client import RemoteSandbox
from tenon.sandbox.remote.listener import HttpListener
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub
from tenon.v1.scheduler_pb2 import SimulateRequest
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.certificates import Authority
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.metrics import get, logged, metric, metrics_address
from tests.support.programs import eventually
from tests.support.server import refusal, server_process, tenon

SECRET = "swordfish0123456789"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": f"AKIA{SECRET}",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_SESSION_TOKEN": SECRET,
}
SCRIPT = f"#!/bin/bash\necho {SECRET}\n"


def test_plaintext_beyond_loopback_is_status_2_before_anything_else_is_looked_at():
    result = tenon("serve", "--listen", "0.0.0.0:50051", environment={"AWS_DEFAULT_REGION": None})
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: --listen: 0.0.0.0:50051 is not loopback")


def test_a_metrics_port_that_is_taken_is_status_2():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = tenon("serve", "--sandbox", "--listen", "127.0.0.1:0", "--metrics-listen", address)
    assert result.returncode == 2
    assert f"error: --metrics-listen: cannot listen on {address}" in result.stderr


@contextmanager
def aws_in_this_process():
    """Served over HTTP, so that a test can hold a call of another process's."""
    aws = Sandbox()
    with HttpListener("127.0.0.1:0", aws.layer.respond) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield aws, RemoteSandbox(listener.url).environment | {"TENON_CLUSTER_NAME": seed.CLUSTER}
        listener.shutdown()
    aws.close()


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"])
def test_a_credential_with_a_stray_line_break_is_not_repeated(variable):
    with aws_in_this_process() as (_, environment):
        result = tenon("instance-types", environment=environment | {variable: f"{SECRET}\n"})
    assert_no_secret(result.stderr)
    assert (result.returncode, "line break" in result.stderr) == (3, True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With mutual TLS, metrics and the fullest log. The last test ends it."""
    folder, authority = tmp_path_factory.mktemp("access"), Authority()
    cert, key, ca = authority.issue().write(folder / "server")
    (folder / "pools.yaml").write_text(as_text(pool_manifest(), class_manifest(userData=SCRIPT)))
    flags = f"-f {folder}/pools.yaml --tls-cert {cert} --tls-key {key} --tls-client-ca {ca}"
    flags += " --metrics-listen 127.0.0.1:0 --log-level debug"
    with (
        aws_in_this_process() as (aws, environment),
        server_process(*flags.split(), environment=environment | CREDENTIALS) as server,
    ):
        server.client_files = (client := authority.issue()).write(folder / "client")
        with client.channel(server.address) as server.channel:
            server.provider = CloudProviderServiceStub(server.channel)
            server.aws, server.metrics = aws, metrics_address(server)
            yield server


def test_the_command_reaches_it_with_a_certificate_alone(server):
    cert, key, ca = server.client_files
    tls = f"--client-cert {cert} --client-key {key} --server-ca {ca} --server-name localhost"
    asked = f"instance-types -l node.kubernetes.io/instance-type=m5.large -o json --server {server.address}"
    answer = tenon(*asked.split(), *tls.split())
    assert [each["name"] for each in json.loads(answer.stdout)["instanceTypes"]] == ["m5.large"]
    assert tenon(*asked.split()).returncode == 3


def test_the_probes_answer(server):
    assert [get(server.metrics, path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]


def test_metrics_count_calls_throttles_launches_and_shortages(server):
    def value(name, **labels):
        return metric(server.metrics, name, **labels)

    def create(name, **fields):
        only = requirement("node.kubernetes.io/instance-type", "c5.large")
        return pb.CreateRequest(name=name, requirements=[only], **fields)

    server.aws.faults.throttle("ec2:CreateFleet", count=1)
    server.provider.Create(create("throttled"))
    server.aws.faults.lose_replies("ec2:CreateFleet", count=1)
    server.provider.Create(create("unanswered"))
    server.aws.faults.no_capacity("c5.large")
    refusal(server.provider.Create, create("short"))
    refusal(server.provider.Create, create("stray", node_pool="made-up"))
    server.aws.faults.clear()

    fleets = {"action": "ec2:CreateFleet"}
    assert value("tenon_aws_calls_total", **fleets) == server.aws.calls["ec2:CreateFleet"]
    assert value("tenon_aws_call_seconds_count", **fleets) == server.aws.calls["ec2:CreateFleet"]
    assert value("tenon_aws_calls_total", code="NoAnswer", **fleets) == 1
    assert value("tenon_aws_throttles_total") == value("tenon_aws_throttles_total", **fleets) == 1
    assert value("tenon_launches_total", node_pool="default", outcome="launched") == 2
    assert value("tenon_launches_total", node_pool="default", outcome="no_capacity") == 1
    assert value("tenon_launches_total", node_pool="", outcome="invalid_input") == 1
    assert value("tenon_unavailable_offerings", capacity_type="on-demand") == 3
    assert value("tenon_rpc_total", method="Create", code="RESOURCE_EXHAUSTED") == 1
    assert (value("tenon_instances"), value("tenon_leader"), value("tenon_rpc_in_flight")) == (2, 1, 0)


def test_a_request_id_ties_an_error_to_its_log_line(server):
    stray = pb.GetRequest(provider_id="stray")
    own = refusal(server.provider.Get, stray, metadata=[("x-request-id", "mine-1")]).details["requestId"]
    made = refusal(server.provider.Get, stray).details["requestId"]
    ids = [entry["request_id"] for entry in logged(server.log()) if entry.get("method") == "Get"]
    assert ids == ["mine-1", made] == [own, made]


def with_user_data(user_data, alias="al2023@latest"):
    return as_text(pool_manifest(), class_manifest(alias=alias, userData=user_data))


_MIME = (
    'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n--B\nContent-Type: {}\n\n{}\n--B--\n'
)
_NODE_CONFIG = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: "
_CLASS = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: default}\nspec:\n"
FAULTY_USER_DATA = {
    "too long": with_user_data(SCRIPT * 2000),
    "not text": with_user_data({SECRET: SECRET}),
    "a list": with_user_data([SECRET]),
    "TOML without a value": with_user_data(f"[settings]\n{SECRET} {SECRET}", "bottlerocket@latest"),
    "TOML with a table twice": with_user_data(f"[{SECRET}]\n[{SECRET}]", "bottlerocket@latest"),
    "TOML of the wrong shape": with_user_data(f'settings = "{SECRET}"', "bottlerocket@latest"),
    "MIME without an end": with_user_data(f"MIME-Version: 1.0\nContent-Type: multipart/mixed\n\n{SECRET}"),
    "a NodeConfig that is no YAML": with_user_data(
        _MIME.format("application/node.eks.aws", f"{_NODE_CONFIG}[*{SECRET}")
    ),
    "a NodeConfig of the wrong shape": with_user_data(
        _MIME.format("application/node.eks.aws", _NODE_CONFIG + SECRET)
    ),
    "a quote left open": f'{_CLASS}  userData: "echo {SECRET}',
    "a line that lost its indentation": f"{_CLASS}  userData: |\n    #!/bin/bash\n echo {SECRET}\n",
    "read as a tag": f"{_CLASS}  userData: !{SECRET} x\n",
    "under a misspelt field": f"{_CLASS}  userdata: {SECRET}\n",
    "JSON that is cut short": with_user_data(SCRIPT).partition(SECRET)[0] + SECRET,
}


def told_by(call, request):
    """All that the caller gets."""
    try:
        return str(call(request))
    except grpc.RpcError as failure:
        assert failure.code() != grpc.StatusCode.INTERNAL
        return f"{failure.details()} {failure.trailing_metadata()}"


def assert_no_secret(text):
    shifted = [base64.b64encode(b"." * shift + SECRET.encode())[4:-4].decode() for shift in range(3)]
    assert [each for each in (SECRET, *shifted) if each in text] == []


@pytest.mark.parametrize("fault", FAULTY_USER_DATA)
def test_faulty_user_data_is_repeated_to_neither_the_caller_nor_the_log(server, fault):
    manifests, name = FAULTY_USER_DATA[fault], f"faulty-{list(FAULTY_USER_DATA).index(fault)}"
    logged_before = len(server.log())
    assert_no_secret(told_by(server.provider.Create, pb.CreateRequest(name=name, manifests=manifests)))
    assert_no_secret(
        told_by(SchedulerServiceStub(server.channel).Simulate, SimulateRequest(manifests=manifests))
    )
    assert '"Create"' in server.log()[logged_before:]
    assert_no_secret(server.log()[logged_before:])


@pytest.mark.parametrize("code", ["InvalidUserData.Malformed", "AuthFailure", "UnauthorizedOperation"])
def test_a_refusal_from_aws_gives_away_neither_user_data_nor_credentials(server, code):
    server.aws.faults.fail("ec2:CreateLaunchTemplate", code, count=1)
    request = pb.CreateRequest(name=code.lower(), manifests=with_user_data(SCRIPT + code))
    told = told_by(server.provider.Create, request)
    assert code in told
    assert_no_secret(told)


def test_sigterm_finishes_the_call_in_flight_and_takes_no_new_one(server):
    arrived, released = threading.Event(), threading.Event()
    server.aws.calls.subscribe(
        lambda call: call.action == "ec2:CreateFleet" and (arrived.set(), released.wait())
    )
    health = HealthStub(server.channel).Watch(HealthCheckRequest())
    assert next(health).status == HealthCheckResponse.SERVING
    in_flight = server.provider.Create.future(pb.CreateRequest(name="in-flight"))
    try:
        assert arrived.wait(60)
        server.process.send_signal(signal.SIGTERM)
        assert next(health).status == HealthCheckResponse.NOT_SERVING
        eventually(
            lambda: not server.is_serving() and server.provider.List.future(pb.ListRequest()).exception()
        )
        assert [get(server.metrics, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    finally:
        released.set()
    assert in_flight.result().instance.name == "in-flight"
    assert server.process.wait() == 0
    assert all(entry["level"] != "error" for entry in logged(server.log()))
    assert_no_secret(server.log() + server.output())
