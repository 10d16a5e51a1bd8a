"""A real etcd and kube-apiserver on loopback, with kube-scheduler and kube-controller-manager if asked for.

    with control_plane(rbac=True, users=["tenon"]) as cluster:
        cluster.call("POST", "/api/v1/nodes", node)
        run(["--kubeconfig", cluster.kubeconfig_for("tenon")])

No kubelet runs, so a bound pod is deleted only with `?gracePeriodSeconds=0`. Without `controllers`, nothing
is garbage-collected.
"""

import json
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tenon.model.errors import TenonError
from tenon.server.sandbox_nodes import connect_on_loopback
from tests.support.programs import require

ADMIN = "admin"
# These wait for controllers that do not run here.
_NEEDS_CONTROLLERS = ("ServiceAccount", "TaintNodesByCondition", "StorageObjectInUseProtection")
# Not node-lifecycle, which would undo the conditions that a test gives a Node.
_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector,podgc,serviceaccount"
_START_SECONDS = 240
_START_ATTEMPTS = 3


class StartFailed(Exception):
    pass


class ControlPlane:
    def __init__(self, home, port):
        self.home, self.port = home, port
        self.url = f"https://127.0.0.1:{port}"
        self.ca_file = home / "certs" / "apiserver.crt"
        self.kubeconfig = self.kubeconfig_for(ADMIN)

    @cached_property
    def kube(self):
        """The admin's KubeClient. It needs the certificate that kube-apiserver writes as it starts."""
        return connect_on_loopback(self.kubeconfig)

    def kubeconfig_for(self, user, token=None):
        """The path of a kubeconfig for one of `users`, or for any token, such as a ServiceAccount's."""
        server = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token or user}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.home / f"{user.replace(':', '-')}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def call(self, method, path, body=None):
        """Return the decoded reply, which is a `Status` object on failure. PATCH is a merge patch."""
        try:
            return self.kube.call(method, path, body, seconds=120)
        except TenonError as error:
            if "status" not in error.details:
                raise
            code = int(error.details["status"])
            return {"kind": "Status", "status": "Failure", "code": code, "message": str(error)}

    def must(self, method, path, body=None):
        """Like `call`, but a refusal is an error."""
        reply = self.call(method, path, body)
        assert reply.get("status") != "Failure", reply["message"]
        return reply

    def is_ready(self):
        # /readyz answers in plain text, which KubeClient does not read.
        try:
            tls = ssl.create_default_context(cafile=self.ca_file)
            with closing(HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=120)) as probe:
                probe.request("GET", "/readyz", headers={"Authorization": f"Bearer {ADMIN}"})
                ready = probe.getresponse().read() == b"ok"
        except (OSError, HTTPException):
            return False
        return ready and self.call("GET", "/api/v1/namespaces/default")["kind"] == "Namespace"


@contextmanager
def control_plane(*, scheduler=False, controllers=False, rbac=False, users=(), admission=(), flags=()):
    """Yield a `ControlPlane`.

    scheduler    True for a stock kube-scheduler, or a dict of KubeSchedulerConfiguration fields
    controllers  run the controllers of workloads, disruption budgets and garbage collection
    rbac         authorize with RBAC instead of allowing everything
    users        names with no rights of their own under RBAC; each one's token is its name
    admission    admission plugins to turn on, those that are off here by default included
    flags        more arguments for kube-apiserver
    """
    require("etcd", "kube-apiserver")
    if scheduler:
        require("kube-scheduler")
    if controllers:
        require("kube-controller-manager")
    disabled = [plugin for plugin in _NEEDS_CONTROLLERS if plugin not in admission]
    flags = [
        f"--authorization-mode={'RBAC' if rbac else 'AlwaysAllow'}",
        f"--disable-admission-plugins={','.join(disabled)}",
        f"--enable-admission-plugins={','.join(admission)}",
        *flags,
    ]
    for attempts_left in reversed(range(_START_ATTEMPTS)):
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
            try:
                cluster = _start_api(stack, home, users, flags)
            except StartFailed:
                # Another process may have taken a port between its choice and its use.
                if attempts_left:
                    continue
                raise
            if scheduler:
                _start_scheduler(stack, cluster, {} if scheduler is True else scheduler)
            if controllers:
                _start_controllers(stack, cluster)
            yield cluster
            return


def start_program(stack, home, program, *arguments, environment=None):
    """Run it in `home`, with its log there, until `stack` closes."""
    log = stack.enter_context((home / f"{Path(program).name}.log").open("w"))
    process = subprocess.Popen([program, *arguments], stdout=log, stderr=log, cwd=home, env=environment)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def _free_ports(how_many):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(how_many)]
        return [server.getsockname()[1] for server in servers]


def _write_credentials(home, users):
    tokens = [f"{ADMIN},{ADMIN},{ADMIN},system:masters", *(f"{user},{user},{user}" for user in users)]
    (home / "tokens").write_text("\n".join(tokens) + "\n")
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (home / "sa.key").write_bytes(key)


def _start_api(stack, home, users, flags):
    _write_credentials(home, users)
    client_port, peer_port, api_port = _free_ports(3)
    etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    etcd_flags = (
        f"--data-dir=etcd --unsafe-no-fsync --log-level=error --listen-client-urls={etcd}"
        f" --advertise-client-urls={etcd} --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
        f" --initial-cluster=default={peer} --heartbeat-interval=20 --election-timeout=200"
    )
    api_flags = (
        f"--etcd-servers={etcd} --secure-port={api_port} --cert-dir=certs --bind-address=127.0.0.1"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
        " --service-cluster-ip-range=127.0.1.0/24 --token-auth-file=tokens"
        " --service-account-issuer=https://localhost --service-account-key-file=sa.key"
        " --service-account-signing-key-file=sa.key --enable-priority-and-fairness=false --profiling=false"
    )
    processes = [
        start_program(stack, home, "etcd", *etcd_flags.split()),
        start_program(stack, home, "kube-apiserver", *api_flags.split(), *flags),
    ]
    cluster = ControlPlane(home, api_port)
    deadline = time.monotonic() + _START_SECONDS
    while not cluster.is_ready():
        ended = [process for process in processes if process.poll() is not None]
        if ended or time.monotonic() > deadline:
            program = (ended or processes)[-1].args[0]
            problem = f"{program} did not start:\n{(home / f'{program}.log').read_text()[-2000:]}"
            raise StartFailed(problem) if ended else TimeoutError(problem)
        time.sleep(0.1)
    return cluster


def _start_scheduler(stack, cluster, fields):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        **fields,
    }
    (cluster.home / "scheduler.json").write_text(json.dumps(config))
    start_program(stack, cluster.home, "kube-scheduler", "--config=scheduler.json", "--secure-port=0")


def _start_controllers(stack, cluster):
    flags = (
        f"--controllers={_CONTROLLERS} --leader-elect=false --secure-port=0"
        " --kube-api-qps=500 --kube-api-burst=500"
    )
    kubeconfig = f"--kubeconfig={cluster.kubeconfig}"
    start_program(stack, cluster.home, "kube-controller-manager", kubeconfig, *flags.split())
