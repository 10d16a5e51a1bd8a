"""A record of the AWS calls that the sandbox has received."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from tenon.sandbox.service import Record

PERMISSIONS_FILE = "SANDBOX_PERMISSIONS_FILE"
_MOST_RECENT = 500


@dataclass(frozen=True, slots=True)
class AwsCall:
    action: str  # The service and the operation: "ec2:CreateFleet".
    params: Record
    by_tenon: bool = False  # As opposed to a test or a user who sets the scene.

    @property
    def permissions(self) -> list[str]:
        """The IAM actions that AWS checks, including those that the caller never names."""
        service, _, operation = self.action.partition(":")
        if service == "sqs":
            return [self.action.removesuffix("Batch")]
        if self.action == "sts:GetCallerIdentity":
            return []
        needed = [self.action]
        if self.params.get("TagSpecifications"):
            needed.append("ec2:CreateTags")
        if operation == "CreateFleet":
            needed += ["ec2:RunInstances", "iam:PassRole"]
        elif operation == "AddRoleToInstanceProfile" or "IamInstanceProfile" in self.params:
            needed.append("iam:PassRole")
        elif operation == "CreateInstanceProfile" and self.params.get("Tags"):
            needed.append("iam:TagInstanceProfile")
        return needed


class AwsCallLog:
    """Counts every attempt, including those that a fault turns away."""

    def __init__(self, permissions_file: str | None = None) -> None:
        """Each IAM action that Tenon needs is appended to `permissions_file`, once."""
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._recent = deque[AwsCall](maxlen=_MOST_RECENT)
        self._permissions: set[str] = set()
        self._permissions_file = permissions_file
        self._subscribers: list[Callable[[AwsCall], None]] = []

    def __getitem__(self, action: str) -> int:
        return self.counts()[action]

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    def recent(self, action: str | None = None) -> list[AwsCall]:
        """The last few hundred calls, oldest first, or those among them of one action."""
        with self._lock:
            return [call for call in self._recent if action in (None, call.action)]

    def permissions(self) -> set[str]:
        """Every IAM action that Tenon's own calls have needed. A reset leaves these."""
        with self._lock:
            return set(self._permissions)

    def reset(self) -> None:
        with self._lock:
            self._counts.clear()
            self._recent.clear()

    def subscribe(self, subscriber: Callable[[AwsCall], None]) -> None:
        """The subscriber runs on the caller's thread, before the call takes effect."""
        self._subscribers.append(subscriber)

    def record(self, call: AwsCall) -> None:
        with self._lock:
            self._counts[call.action] += 1
            self._recent.append(call)
            if call.by_tenon and (new := set(call.permissions) - self._permissions):
                self._permissions |= new
                if self._permissions_file:
                    with open(self._permissions_file, "a", encoding="ascii") as file:
                        file.write("".join(f"{name}\n" for name in sorted(new)))
        for subscriber in self._subscribers:
            subscriber(call)
