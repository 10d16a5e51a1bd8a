"""Signs that a cluster's Tenon is still running."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import grpc

from tenon.kube.client import KubeClient, Object
from tenon.model.errors import TenonError
from tenon.provider import Leftovers
from tenon.server.options.access import DEFAULT_ADDRESS
from tenon.server.options.remote import RemoteOptions
from tenon.server.rpc.client import connected

_RECENT_MINUTES = 10
_RUNNING_PODS = {"labelSelector": "app.kubernetes.io/name=tenon", "fieldSelector": "status.phase=Running"}


def signs_of_a_server(
    cluster_name: str, found: Leftovers, now: datetime, remote: RemoteOptions, kube: KubeClient | None
) -> Iterator[str]:
    if _answers(remote):
        yield f"a server answers at {remote.server or DEFAULT_ADDRESS}"
    try:
        for pod in kube.items("/api/v1/pods", _RUNNING_PODS) if kube else ():
            if _serves(pod, cluster_name):
                yield "the pod {namespace}/{name} is running".format_map(pod["metadata"])
    except TenonError as error:
        yield f"its pods could not be looked for ({error})"
    made = [instance.launched_at for instance in found.instances]
    made += [template.created_at for template in found.templates]
    if made and now - max(made) < timedelta(minutes=_RECENT_MINUTES):
        yield f"one has launched in the last {_RECENT_MINUTES} minutes"


def _answers(remote: RemoteOptions) -> bool:
    with connected(remote) as channel:
        check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/grpc.health.v1.Health/Check"
        )
        try:
            check(b"", timeout=3)
        except grpc.RpcError:
            return False
    return True


def _serves(pod: Object, cluster_name: str) -> bool:
    containers = pod["spec"]["containers"]
    return any(f"--cluster-name={cluster_name}" in container.get("args", ()) for container in containers)
