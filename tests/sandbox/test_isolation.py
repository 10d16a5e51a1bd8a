import json
import socket

import pytest

from tenon.model.errors import InvalidInput
from tenon.sandbox import seed
from tenon.sandbox.aws import Sandbox
from tenon.sandbox.nodes.api import NodeApiError
from tenon.server.sandbox import connect_nodes
from tests.sandbox.account import Account, refused


@pytest.fixture
def attempts(monkeypatch):
    """Every try to resolve a name or to connect, none of which is let through."""
    seen = []

    def refuse(*arguments, **_):
        seen.append(arguments)
        raise OSError("no network in this test")

    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect"), (socket.socket, "connect_ex")):
        monkeypatch.setattr(owner, name, refuse)
    return seen


def test_no_call_touches_the_network_whatever_the_environment_says(attempts, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    aws = Account(Sandbox())

    aws.sandbox.interrupt("spot-interruption", aws.launch())
    assert len(aws.receive()) == 1
    assert aws.client("sts").get_caller_identity()["Account"] == seed.ACCOUNT
    assert aws.client("eks").describe_cluster(name=seed.CLUSTER)["cluster"]["status"] == "ACTIVE"
    assert (
        aws.client("iam")
        .create_user(UserName="moto-answers-this")["User"]["Arn"]
        .startswith(f"arn:aws:iam::{seed.ACCOUNT}:")
    )
    with refused("NotImplemented"):
        aws.client("sns").list_topics()
    assert (attempts, aws.ec2.meta.region_name) == ([], seed.REGION)


def test_moto_is_not_asked_about_resources_that_it_does_not_hold(aws):
    with refused("NotImplemented"):
        aws.ec2.reboot_instances(InstanceIds=[aws.launch()])


def test_sandboxes_share_nothing():
    first, second = Account(Sandbox()), Account()
    first.launch()
    first.sandbox.release_images()
    assert (second.listed(), second.ec2.describe_launch_templates()["LaunchTemplates"]) == ([], [])
    assert first.image() != second.image()


def kubeconfig(*servers, user=None):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}} for server in servers],
        }
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        pytest.param(
            kubeconfig("https://prod.invalid"), "only with a cluster on loopback", id="a cluster elsewhere"
        ),
        pytest.param(
            kubeconfig("https://prod.invalid", "https://127.0.0.1:9"),
            "only with a cluster on loopback",
            id="one name twice",
        ),
        pytest.param("just text", "not a kubeconfig", id="not a kubeconfig"),
        pytest.param(None, "No such file", id="no file"),
    ],
)
def test_nodes_are_registered_only_with_a_cluster_on_this_machine(attempts, tmp_path, content, complaint):
    path = tmp_path / "config"
    if content:
        path.write_text(content)
    with pytest.raises(InvalidInput, match=f"config: .*{complaint}"):
        connect_nodes(path)
    assert attempts == []


def test_the_credential_plugin_of_a_cluster_elsewhere_is_not_run(attempts, tmp_path):
    path, trace = tmp_path / "config", tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(trace)]}
    path.write_text(kubeconfig("https://prod.invalid", user={"exec": plugin}))
    with pytest.raises(InvalidInput, match="loopback"):
        connect_nodes(path)
    assert not trace.exists()


def test_nodes_are_not_registered_through_a_proxy(attempts, monkeypatch, tmp_path):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:8")
    path = tmp_path / "config"
    path.write_text(kubeconfig("https://127.0.0.1:9"))
    with pytest.raises(NodeApiError):
        connect_nodes(path).call("GET", "/api/v1/nodes")
    assert [attempt[:2] for attempt in attempts] == [("127.0.0.1", 9)]
