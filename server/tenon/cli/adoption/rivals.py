"""Signs that an autoscaler runs, from the cluster's Deployments and Leases."""

from collections.abc import Collection, Iterator
from datetime import datetime

from tenon.cli.adoption.objects import name_of
from tenon.cli.doctor.neighbours import ADAPTER, is_stock_karpenter, runs_adapter
from tenon.kube.client import KubeClient, KubeRefused, Object, is_refusal

_CORE_LEASE, _AUTOSCALER = "karpenter-leader-election", "cluster-autoscaler"
# The holder's clock wrote the renewal, and may be behind this machine's.
_SKEW_SECONDS = 30


class Rivals:
    def __init__(self, kube: KubeClient, now: datetime) -> None:
        self._kube = kube
        self._deployments = [
            own
            for own in kube.items("/apis/apps/v1/deployments")
            if own["spec"].get("replicas") != 0 or own.get("status", {}).get("replicas")
        ]
        self._leases = [
            own for own in kube.items("/apis/coordination.k8s.io/v1/leases") if _is_held(own, now)
        ]

    def stock_provider(self) -> Iterator[str]:
        yield from (_running(own) for own in self._deployments if is_stock_karpenter(own))
        for lease in self._leases:
            if name_of(lease) == _CORE_LEASE and _renewer(lease) != ADAPTER:
                yield _held(lease)

    def adapter(self) -> Iterator[str]:
        yield from (_running(own) for own in self._deployments if runs_adapter(_containers(own)))
        yield from (_held(lease) for lease in self._leases if _renewer(lease) == ADAPTER)

    def cluster_autoscaler(self, group_ids: Collection[str]) -> Iterator[str]:
        """One that scales only Auto Scaling groups is no rival."""
        for deployment in self._deployments:
            words = (
                w for own in _containers(deployment) for w in (*own.get("command", ()), *own.get("args", ()))
            )
            if "--cloud-provider externalgrpc" in " ".join(words).replace("=", " "):
                yield _running(deployment)
        for lease in self._leases:
            if _AUTOSCALER in (name_of(lease), _renewer(lease)) and self._may_drive(lease, group_ids):
                yield _held(lease)

    def _may_drive(self, lease: Object, group_ids: Collection[str]) -> bool:
        """Cluster Autoscaler lists its groups in a ConfigMap, which is named after its Lease by default."""
        path = "/api/v1/namespaces/{namespace}/configmaps/{name}-status".format_map(lease["metadata"])
        try:
            status = self._kube.call("GET", path).get("data", {}).get("status", "")
        except KubeRefused as error:
            if not is_refusal(error, 404):
                raise
            return True
        return any(group_id in status for group_id in group_ids)


def _containers(deployment: Object) -> list[Object]:
    return list(deployment["spec"]["template"]["spec"]["containers"])


def _is_held(lease: Object, now: datetime) -> bool:
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    age = (now - datetime.fromisoformat(spec["renewTime"])).total_seconds()
    return bool(age < spec.get("leaseDurationSeconds", 0) + _SKEW_SECONDS)


def _renewer(lease: Object) -> str:
    """The program that last renewed the Lease, as the API server recorded it.

    Both Karpenters use one Lease name and one form of identity, and a label would outlive its writer's term.
    """
    for entry in lease["metadata"].get("managedFields", ()):
        if "f:renewTime" in entry.get("fieldsV1", {}).get("f:spec", ()):
            return str(entry.get("manager", ""))
    return ""


def _running(deployment: Object) -> str:
    return "the Deployment {namespace}/{name} has replicas".format_map(deployment["metadata"])


def _held(lease: Object) -> str:
    place = "{namespace}/{name}".format_map(lease["metadata"])
    return f"{lease['spec']['holderIdentity']} holds the Lease {place}"
