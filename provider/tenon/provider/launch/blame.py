"""Names the class in a launch's error that is the class's fault, and remembers it for the class's status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied, AwsRefused, InvalidInput, NodeClassNotReady, TenonError
from tenon.model.instances import NODE_CLAIM_MARK, Claim
from tenon.model.manifests import Manifests, NodeClass

# Only a launch can show that the fault has passed, and a core launches none while the class is not ready.
SECONDS_BLAMED = 180


class _Fault(NamedTuple):
    node_class: NodeClass
    message: str
    until: float


class ClassFaults:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_name: dict[str, _Fault] = {}

    def of(self, node_class: NodeClass) -> str:
        """Why the last launch from the class as it is now written failed, if that was lately."""
        fault = self._by_name.get(node_class.name)
        is_current = fault and fault.node_class == node_class and self._clock.monotonic() < fault.until
        return fault.message if fault and is_current else ""

    @contextmanager
    def blaming(self, claim: Claim, manifests: Manifests) -> Iterator[None]:
        pool = manifests.pools.get(claim.node_pool)
        node_class = manifests.classes.get(pool.node_class) if pool else None
        try:
            yield
        except TenonError as error:
            if node_class is None or not _is_classs_fault(error):
                raise
            prefix, now = f"EC2NodeClass/{node_class.name}: ", self._clock.monotonic()
            fault = _Fault(node_class, str(error).removeprefix(prefix), now + SECONDS_BLAMED)
            lasting = {name: other for name, other in self._by_name.items() if other.until > now}
            self._by_name = lasting | {node_class.name: fault}
            # A core that keeps a claim which cannot launch plans nothing else meanwhile.
            if isinstance(error, NodeClassNotReady) or NODE_CLAIM_MARK in claim.marks:
                details = error.details | {"nodeClass": node_class.name}
                raise NodeClassNotReady(prefix + fault.message, details=details) from error
            raise


def _is_classs_fault(error: TenonError) -> bool:
    if isinstance(error, InvalidInput):
        return error.obj.startswith("EC2NodeClass/")
    return isinstance(error, NodeClassNotReady | AwsRefused | AccessDenied) and "awsCode" in error.details
