"""`tenon instances delete` and the Drain RPC, against a real API server."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from grpc import StatusCode

from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.interruptions.world import ATTACHMENTS, NODES, PROTECTED, RBAC, TAINT, World, grant
from tests.support.control_plane import control_plane
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import TENON, refusal, running_server, server_process, tenon

POOL = pool_manifest(requirements=[requirement("node.kubernetes.io/instance-type", "m5.large")])
NOWHERE = "aws:///us-east-1a/i-0123456789abcdef0"
REQUESTED = "tenon.sh/deletion-requested"


@pytest.fixture(scope="module")
def cluster():
    """The user `labeller` has what the chart of 0.1.0 gave a server that handled no interruption."""
    with control_plane(rbac=True, users=["tenon", "labeller"]) as cluster:
        grant(cluster, "tenon")
        named = {"metadata": {"name": "labeller"}}
        rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch", "patch"]}]
        cluster.must("POST", f"{RBAC}/clusterroles", named | {"rules": rules})
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": "labeller"},
            "subjects": [{"kind": "User", "name": "labeller"}],
        }
        cluster.must("POST", f"{RBAC}/clusterrolebindings", named | binding)
        yield cluster


@contextmanager
def serving(cluster, user=None, **options):
    access = {"kubeconfig": str(cluster.kubeconfig_for(user))} if user else {}
    with running_server(POOL, **access, **options) as server:
        yield World(cluster, server.aws, server)


def delete(world, *arguments):
    return tenon("instances", "delete", "--server", world.server.address, *arguments)


@contextmanager
def deleting(address, *arguments):
    """Yield the running command, with `.said()` for its output so far."""
    with tempfile.TemporaryDirectory() as folder, (output := Path(folder, "output")).open("w") as stream:
        command = [*TENON, "instances", "delete", "--server", address, *map(str, arguments)]
        with subprocess.Popen(command, stdout=stream, stderr=stream) as process:
            process.said = output.read_text
            try:
                yield process
            finally:
                process.kill()


def drain(world, *machines):
    request = pb.DrainRequest(provider_ids=[machine.instance.provider_id for machine in machines])
    return world.server.provider.Drain(request).instances


def is_untouched(machine):
    return machine.is_running and not (machine.is_cordoned or machine.annotations)


@pytest.mark.parametrize(
    ("user", "options", "own_access"),
    [
        pytest.param("tenon", {}, False, id="by the server"),
        pytest.param("tenon", {"handle_interruptions": True}, False, id="by one that handles interruptions"),
        pytest.param(None, {}, True, id="by the command"),
        pytest.param("labeller", {}, True, id="by the command, where the server may not"),
    ],
)
def test_a_node_is_drained_within_its_budgets_before_its_instance_ends(cluster, user, options, own_access):
    with serving(cluster, user, **options) as world:
        old, bystander = world.launch(), world.launch()
        free, guarded = old.run_pod(), old.run_pod().guard()
        protected = old.run_pod(metadata={"annotations": PROTECTED})
        access = ("--kubeconfig", cluster.kubeconfig_for("tenon")) if own_access else ()
        with deleting(world.server.address, old.id, *access) as command:
            free.await_eviction().exit()
            for wait in ("disruption budget", f"{protected.name} has karpenter.sh/do-not-disrupt"):
                eventually(lambda wait=wait: wait in command.said(), wait)
            assert old.is_running and not (guarded.is_evicted or protected.is_evicted)
            assert {"key": TAINT, "value": "deletion", "effect": "NoSchedule"} in old.node["spec"]["taints"]
            old.await_event("EvictionBlocked", guarded.name)

            guarded.allow(1)
            guarded.await_eviction().exit()
            protected.exit()
            assert command.wait(120) == 0, command.said()
            assert command.said().endswith(f"{old.instance.provider_id} is terminating\n")
        assert not old.is_running
        eventually(lambda: not old.node, "the Node to go")
        assert is_untouched(bystander)
        assert len(world.aws.instances()) == 2


@pytest.mark.parametrize("user", ["tenon", None], ids=["by the server", "by the command"])
def test_the_timeout_ends_nothing_and_force_does(cluster, user):
    with serving(cluster, user) as world:
        old = world.launch(annotations=PROTECTED)
        pod = old.run_pod()
        late = delete(world, old.id, "--timeout", 1, "--kubeconfig", cluster.kubeconfig)
        assert late.returncode == 3
        for words in ("the Node has karpenter.sh/do-not-disrupt", "did not drain within 1 s", "--force"):
            assert words in late.stderr.splitlines()[-1]
        assert old.is_running and not pod.is_evicted
        assert delete(world, old.id, "--force").returncode == 0
        assert not old.is_running


@pytest.mark.parametrize("own_access", [False, True], ids=["the server's rights", "the command's too"])
def test_without_the_right_to_evict_nothing_is_touched(cluster, own_access):
    with serving(cluster, "labeller") as world:
        old, nodeless = world.launch(), world.launch(node=False)
        pod = old.run_pod()
        access = ("--kubeconfig", cluster.kubeconfig_for("labeller")) if own_access else ()
        refused = delete(world, nodeless.id, old.id, *access)
        (line,) = refused.stderr.splitlines()
        assert refused.returncode == 2
        assert "create pods/eviction" in line and "--force" in line
        assert is_untouched(old) and nodeless.is_running and not pod.is_evicted


@pytest.mark.parametrize("user", ["tenon", None], ids=["by the server", "by the command"])
def test_an_instance_without_a_node_ends_only_where_that_is_sure(cluster, user):
    access = ("--kubeconfig", cluster.kubeconfig)
    with serving(cluster, user) as world:
        absent, unnamed = world.launch(node=False), world.launch(node=False)
        doubt = delete(world, absent.id, *access)
        assert "nothing shows that this is its cluster" in doubt.stderr and "--force" in doubt.stderr

        world.launch()
        world.server.app.cloud.refresh_instances()
        cluster.must("POST", NODES, {"metadata": {"name": unnamed.truth.private_dns_name}})
        assert "lacks its provider id" in delete(world, absent.id, unnamed.id, *access).stderr
        cluster.must("DELETE", f"{NODES}/{unnamed.truth.private_dns_name}")
        assert absent.is_running and unnamed.is_running

        assert delete(world, absent.id, *access).returncode == 0
        assert not absent.is_running


def test_the_command_knows_the_cluster_by_the_servers_ca(cluster):
    with serving(cluster, cluster_ca_bundle=str(cluster.ca_file)) as world:
        first = world.launch(node=False)
        assert delete(world, first.id, "--kubeconfig", cluster.kubeconfig).returncode == 0
        assert not first.is_running


def test_the_rpc_checks_every_id_first_reports_volumes_and_may_be_repeated(cluster):
    with serving(cluster, "tenon") as world:
        old, provider = world.launch(), world.server.provider
        wrong = {(): StatusCode.INVALID_ARGUMENT, ("i-1",): StatusCode.INVALID_ARGUMENT}
        for ids, status in (wrong | {(old.instance.provider_id, NOWHERE): StatusCode.NOT_FOUND}).items():
            assert refusal(provider.Drain, pb.DrainRequest(provider_ids=ids)).status == status
        assert is_untouched(old)

        spec = {"attacher": "ebs", "nodeName": old.name, "source": {"persistentVolumeName": "data"}}
        cluster.must("POST", ATTACHMENTS, {"metadata": {"name": "data"}, "spec": spec})
        eventually(lambda: drain(world, old)[0].waiting_for == ["its volumes are still attached"])
        cluster.must("DELETE", f"{ATTACHMENTS}/data")
        eventually(lambda: not old.node, "the Node to go")
        assert drain(world, old)[0].terminating


def test_a_server_that_handles_no_interruption_leaves_other_drains_alone(cluster):
    with serving(cluster, "tenon") as world:
        other = world.launch(annotations={"tenon.sh/draining-since": "2020-01-01T00:00:00Z"})
        asked = world.launch()
        eventually(lambda: drain(world, asked)[0].terminating, "the drain")
        assert other.is_running and not other.is_cordoned


def test_a_drain_outlives_a_kill_and_the_command_waits_it_out(cluster, tmp_path):
    (tmp_path / "pools.yaml").write_text(as_text(POOL, class_manifest()))
    arguments = ("-f", tmp_path / "pools.yaml", "--kubeconfig", cluster.kubeconfig_for("tenon"))
    with sandbox_process() as aws:
        settings = {"environment": aws.environment, "listen": f"unix:{tmp_path}/socket"}
        with server_process(*arguments, **settings) as server:
            world = World(cluster, aws, server)
            followed, forgotten = world.launch(), world.launch()
            pods = [machine.run_pod().guard() for machine in (followed, forgotten)]
            with deleting(server.address, followed.id) as command:
                eventually(lambda: "is waiting" in command.said(), "the command to wait")
                drain(world, forgotten)
                server.process.kill()
                assert REQUESTED in forgotten.annotations
                eventually(lambda: "trying again" in command.said(), "the command to miss the server")
                for pod in pods:
                    pod.allow(1)
                with server_process(*arguments, **settings):
                    for pod in pods:
                        pod.await_eviction().exit()
                    assert command.wait(120) == 0, command.said()
                    eventually(lambda: not (forgotten.is_running or forgotten.node), "the other to go")
