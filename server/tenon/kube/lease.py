"""A Kubernetes Lease, held by one replica at a time.

No replica compares its clock with another's. A standby takes over once it has itself watched the Lease
stand still for the whole duration. The holder gives up after two thirds of that, counted from before it
sent its last renewal, so the remaining third lies between its last call and its successor's first.
"""

from tenon.kube.client import KubeClient, KubeRefused, Object
from tenon.model.clock import Clock
from tenon.runtime.election import LeaseLost

_TERM_SHARE = 2 / 3


class Lease:
    """`is_held` may be asked from any thread; the rest belongs to one."""

    def __init__(
        self, kube: KubeClient, clock: Clock, namespace: str, name: str, identity: str, seconds: int
    ) -> None:
        self._kube, self._clock, self._identity, self.seconds = kube, clock, identity, seconds
        self._name, self._folder = name, f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self.name = f"{namespace}/{name}"
        self._held_until = float("-inf")
        self._seen: Object = {}
        # The Lease is another's until then, by what has been seen of it.
        self._taken_until = float("-inf")

    def is_held(self) -> bool:
        return self._clock.monotonic() < self._held_until

    def try_acquire(self) -> bool:
        lease = self._read()
        spec = lease.get("spec", {})
        if lease and spec != self._seen:
            rival = spec.get("holderIdentity") not in (None, "", self._identity)
            seconds = spec.get("leaseDurationSeconds") or self.seconds
            self._seen, self._taken_until = spec, self._clock.monotonic() + (seconds if rival else 0)
        elif not lease and self._seen.get("holderIdentity"):
            # Deleting the Lease does not stop its holder, who will write it anew.
            self._seen, self._taken_until = {}, self._clock.monotonic() + self.seconds
        if self._clock.monotonic() < self._taken_until:
            return False
        transitions = spec.get("leaseTransitions", -1) + 1
        return self._claim(lease, {"acquireTime": self._now(), "leaseTransitions": transitions})

    def renew(self) -> None:
        """Raises LeaseLost for good, and Kubernetes' errors while there is time to try again."""
        lease = self._read()
        holder = lease.get("spec", {}).get("holderIdentity") if lease else self._identity
        if holder != self._identity:
            self._held_until = float("-inf")
            raise LeaseLost(f"the Lease {self._name} has passed to {holder or 'nobody'}")
        if self.is_held():
            self._claim(lease, {})

    def release(self) -> None:
        self._held_until = float("-inf")
        lease = self._read()
        if lease.get("spec", {}).get("holderIdentity") == self._identity:
            self._write(lease, {"holderIdentity": ""})

    def _read(self) -> Object:
        """Empty if there is no such Lease."""
        try:
            return self._kube.call("GET", f"{self._folder}/{self._name}", seconds=self.seconds / 4)
        except KubeRefused as error:
            if error.status != 404:
                raise
            return {}

    def _claim(self, lease: Object, fields: Object) -> bool:
        began = self._clock.monotonic()
        mine = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self.seconds,
            "renewTime": self._now(),
        }
        if written := self._write(lease, mine | fields):
            self._held_until = began + self.seconds * _TERM_SHARE
        return written

    def _write(self, lease: Object, fields: Object) -> bool:
        """False if another replica wrote first: the resource version in `lease` is a precondition."""
        body = (lease or {"metadata": {"name": self._name}}) | {"spec": lease.get("spec", {}) | fields}
        method, path = ("PUT", f"{self._folder}/{self._name}") if lease else ("POST", self._folder)
        try:
            self._kube.call(method, path, body, seconds=self.seconds / 4)
        except KubeRefused as error:
            if error.status != 409:
                raise
            return False
        return True

    def _now(self) -> str:
        return self._clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
