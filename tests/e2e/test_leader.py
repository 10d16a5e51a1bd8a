"""Leader election against a real kube-apiserver."""

import itertools
import signal
import time
from contextlib import ExitStack

import grpc
import pytest

from tenon.kube.client import KubeClient
from tenon.kube.leader_label import LEADER_LABEL
from tenon.kube.lease import Lease
from tenon.model.instances import Claim
from tenon.runtime.election import LeaseLost
from tenon.server.rpc.status import error_from
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.client import Client
from tests.support.clock import SkippingClock
from tests.support.control_plane import control_plane
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import refusal, running_server, server_process, tenon

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
PODS = "/api/v1/namespaces/default/pods"
BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with control_plane(rbac=True, users=["revocable", "nobody"]) as cluster:
        yield cluster


@pytest.fixture
def name():
    return f"tenon-{next(NUMBERS)}"


@pytest.fixture
def rivals(cluster, name):
    """Two contenders for one Lease of 300 s, and the clock that they share."""
    kube, clock = KubeClient.connect(str(cluster.kubeconfig)), SkippingClock()
    return *(Lease(kube, clock, "default", name, identity, 300) for identity in "ab"), clock


def test_a_lease_that_is_renewed_never_passes_on(rivals):
    first, second, clock = rivals
    assert first.try_acquire()
    for _ in range(5):
        assert not second.try_acquire()
        clock.advance(120)
        first.renew()
    assert (first.is_held(), second.is_held()) == (True, False)


def test_a_silent_holder_gives_up_well_before_a_successor_may_start(rivals):
    first, second, clock = rivals
    assert (first.try_acquire(), second.try_acquire()) == (True, False)
    clock.advance(201)
    assert (first.is_held(), second.try_acquire()) == (False, False)
    first.renew()
    assert not first.is_held(), "a term that has ended stays ended"
    clock.advance(100)
    assert second.try_acquire()
    with pytest.raises(LeaseLost, match="has passed to b"):
        first.renew()


def test_a_released_lease_passes_on_at_once(rivals, cluster, name):
    first, second, _ = rivals
    assert (first.try_acquire(), second.try_acquire()) == (True, False)
    first.release()
    assert (first.is_held(), second.try_acquire()) == (False, True)
    first.release()
    spec = cluster.must("GET", f"{LEASES}/{name}")["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == ("b", 1)


def test_deleting_the_lease_makes_no_second_leader(rivals, cluster, name):
    first, second, _ = rivals
    assert (first.try_acquire(), second.try_acquire()) == (True, False)
    cluster.must("DELETE", f"{LEASES}/{name}")
    assert not second.try_acquire()
    first.renew()
    assert cluster.must("GET", f"{LEASES}/{name}")["spec"]["holderIdentity"] == "a"


@pytest.mark.parametrize("exists", [pytest.param(True, id="released"), pytest.param(False, id="new")])
def test_of_two_that_saw_the_lease_free_only_the_first_to_write_gets_it(exists, rivals, monkeypatch):
    first, second, _ = rivals
    if exists:
        first.try_acquire()
        first.release()
    call = KubeClient.call

    def overtaken(kube, method, *rest, **keywords):
        if method != "GET":
            monkeypatch.undo()
            assert first.try_acquire()
        return call(kube, method, *rest, **keywords)

    monkeypatch.setattr(KubeClient, "call", overtaken)
    assert (second.try_acquire(), first.is_held()) == (False, True)


def leads(server):
    try:
        server.provider.List(pb.ListRequest(), timeout=30)
    except grpc.RpcError as failure:
        assert error_from(failure).reason == "NOT_LEADER"
        return False
    return True


def add_pods(cluster, *names, labels=None):
    for each in names:
        spec = {"containers": [{"name": "tenon", "image": "tenon"}]}
        cluster.must("POST", PODS, {"metadata": {"name": each, "labels": labels}, "spec": spec})


def selected(cluster, lease):
    pods = cluster.must("GET", f"{PODS}?labelSelector={LEADER_LABEL}={lease}")["items"]
    return [pod["metadata"]["name"] for pod in pods]


def test_the_standby_takes_over_from_a_leader_that_is_stopped_cut_off_or_frozen(cluster, name):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    binding = {
        "metadata": {"name": name},
        "roleRef": role,
        "subjects": [{"kind": "User", "name": "revocable"}],
    }
    cluster.must("POST", BINDINGS, binding)
    add_pods(cluster, "stopped", "frozen", "last")
    request = pb.CreateRequest(name="once")
    with sandbox_process() as aws, ExitStack() as stack:

        def replica(pod, seconds, user="admin"):
            flags = f"--lease default/{name} --lease-seconds {seconds} --pod-name {pod}".split()
            flags += ["--kubeconfig", cluster.kubeconfig_for(user)]
            return stack.enter_context(
                server_process("-f", "examples/pools/default.yaml", *flags, environment=aws.environment)
            )

        def takes_over(server, pod):
            eventually(lambda: leads(server), f"{pod} to lead")
            eventually(lambda: selected(cluster, name) == [pod], f"the label to be on {pod} alone")

        # Its Lease would outlast the test's patience, so the next one leads only if it is released.
        stopped = replica("stopped", 100)
        assert leads(stopped), "a replica with no rival leads as soon as it serves"
        takes_over(stopped, "stopped")
        add_pods(cluster, "cut-off", labels={LEADER_LABEL: name})
        cut_off = replica("cut-off", 6, "revocable")
        assert selected(cluster, name) == ["stopped"], "a restarted container drops its pod's old label"
        assert cut_off.is_serving()
        assert cut_off.provider.GetInstanceTypes(pb.GetInstanceTypesRequest()).instance_types
        assert refusal(cut_off.provider.Create, request).reason == "NOT_LEADER"
        launched = stopped.provider.Create(request).instance.provider_id

        stopped.process.send_signal(signal.SIGTERM)
        assert stopped.process.wait() == 0
        takes_over(cut_off, "cut-off")
        assert [each.provider_id for each in cut_off.provider.List(pb.ListRequest()).instances] == [launched]

        frozen = replica("frozen", 6)
        cluster.must("DELETE", f"{BINDINGS}/{name}")
        takes_over(frozen, "frozen")
        assert cut_off.process.wait(60) == 3
        assert "could not renew the Lease" in cut_off.log()

        last = replica("last", 6)
        frozen.process.send_signal(signal.SIGSTOP)
        late = frozen.provider.Create.future(pb.CreateRequest(name="late"))
        takes_over(last, "last")
        frozen.process.send_signal(signal.SIGCONT)
        assert (frozen.process.wait(60), late.code()) == (3, grpc.StatusCode.UNAVAILABLE)
        assert selected(cluster, name) == ["last"]
        assert last.provider.Create(request).instance.provider_id == launched
        assert len(aws.instances()) == 1


def test_a_call_in_flight_sends_nothing_more_once_the_term_has_ended(cluster, name):
    clock = SkippingClock()
    options = {"kubeconfig": str(cluster.kubeconfig), "lease": f"default/{name}", "lease_seconds": 600}
    with running_server(clock=clock, **options) as server:
        # The term ends while the first attempt is with EC2, which throttles it.
        server.aws.faults.throttle("ec2:CreateFleet", count=1)
        server.aws.calls.subscribe(lambda call: call.action == "ec2:CreateFleet" and clock.advance(401))
        with pytest.raises(LeaseLost):
            server.app.cloud.create(Claim("late", "default"), server.app.manifests.current)
        assert (server.aws.calls["ec2:CreateFleet"], server.aws.instances()) == (1, [])
        eventually(lambda: isinstance(server.app.failure, LeaseLost), "the server to stop")
    assert cluster.must("GET", f"{LEASES}/{name}")["spec"]["holderIdentity"], "it is left to run out"


def test_a_replica_that_may_not_read_the_lease_does_not_start(cluster, name):
    kubeconfig = cluster.kubeconfig_for("nobody")
    flags = f"--sandbox --listen 127.0.0.1:0 --kubeconfig {kubeconfig} --lease default/{name}"
    result = tenon("serve", *flags.split())
    assert result.returncode == 3
    assert 'cannot get resource "leases"' in result.stderr


@pytest.mark.parametrize("ends_in_time", [True, False], ids=["it ends in time", "it outlasts the grace"])
def test_the_lease_is_released_only_once_all_work_has_ended(cluster, name, monkeypatch, ends_in_time):
    if not ends_in_time:
        monkeypatch.setattr("tenon.server.lifecycle._GRACE_FOR_ALL_WORK", 0.5)
    options = {"kubeconfig": str(cluster.kubeconfig), "lease": f"default/{name}", "lease_seconds": 600}

    def holder():
        return cluster.must("GET", f"{LEASES}/{name}")["spec"]["holderIdentity"]

    with running_server(**options) as server:
        # A scale-up is answered at once, so no call is in flight while its fleet is.
        server.aws.faults.hang("ec2:CreateFleet", count=1)
        client = Client(server.channel)
        client.increase(next(iter(client.groups("default_"))), 1)
        eventually(lambda: not server.aws.faults.active(), "the fleet to be sent")
        server.app.stop()
        if ends_in_time:
            time.sleep(4)  # Gives a server that would not wait the time to let go.
            assert holder()
            server.aws.faults.clear()
    assert bool(holder()) != ends_in_time
    if ends_in_time:
        assert len(server.aws.instances()) == 1
