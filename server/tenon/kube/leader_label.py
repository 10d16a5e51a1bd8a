"""The label by which the Service tells the leader's pod from the standby's."""

from tenon.kube.client import KubeClient, KubeRefused

LEADER_LABEL = "tenon.sh/leader"

_SECONDS = 2


class LeaderLabel:
    """Its value is the Lease's name, so that several Tenons can share a namespace."""

    def __init__(self, kube: KubeClient, namespace: str, pod: str, lease: str) -> None:
        self._kube, self._pod, self._lease = kube, pod, lease
        self._pods = f"/api/v1/namespaces/{namespace}/pods"

    def take(self) -> None:
        """Make this pod the only one with the label. A leader that was killed leaves its own behind."""
        selected = self._kube.items(self._pods, {"labelSelector": f"{LEADER_LABEL}={self._lease}"})
        labelled = {pod["metadata"]["name"] for pod in selected}
        if self._pod not in labelled:
            self._set(self._pod, self._lease)
        for other in labelled - {self._pod}:
            self._remove(other)

    def drop(self) -> None:
        self._remove(self._pod)

    def _remove(self, pod: str) -> None:
        try:
            self._set(pod, None)
        except KubeRefused as error:
            if error.status != 404:
                raise

    def _set(self, pod: str, value: str | None) -> None:
        patch = {"metadata": {"labels": {LEADER_LABEL: value}}}
        self._kube.call("PATCH", f"{self._pods}/{pod}", patch, seconds=_SECONDS)
