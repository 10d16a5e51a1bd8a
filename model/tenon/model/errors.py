"""Tenon's errors, named for what a caller must tell apart.

Messages are shown to users as they are, so they never hold user data or credentials.
"""

from collections.abc import Mapping
from typing import Any


class TenonError(Exception):
    """`reason` and `details` become the machine-readable part of a gRPC status."""

    reason = "INTERNAL"

    def __init__(self, message: str, *, reason: str = "", details: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.reason
        self.details = dict(details or {})

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross from the simulation worker by pickle, and subclasses have constructors of their own.
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[TenonError], args: tuple[Any, ...]) -> TenonError:
    return kind.__new__(kind, *args)


class InvalidInput(TenonError):
    """The input can never work as written. Reads `pools.yaml:12: NodePool/web: spec.weight: problem`."""

    reason = "INVALID_INPUT"

    def __init__(
        self, problem: str, *, file: str = "", line: int = 0, obj: str = "", field: str = "", reason: str = ""
    ) -> None:
        place = f"{file}:{line}" if file and line else file
        where = {"file": file, "line": str(line or ""), "object": obj, "field": field}
        message = ": ".join(part for part in (place, obj, field, problem) if part)
        super().__init__(message, reason=reason, details={k: v for k, v in where.items() if v})
        self.problem, self.file, self.line, self.obj, self.field = problem, file, line, obj, field


class NotFound(TenonError):
    reason = "NOT_FOUND"


class NameUsed(TenonError):
    """A launch name already stands for something else, or for an instance that is gone."""

    reason = "NAME_USED"


class NodeClassNotReady(TenonError):
    reason = "NODE_CLASS_NOT_READY"


class NotConfigured(TenonError):
    """The request needs something that this server was started without."""

    reason = "NOT_CONFIGURED"


class NoCapacity(TenonError):
    reason = "NO_CAPACITY"


class LimitExceeded(TenonError):
    """A NodePool's limit, or one of the server's own, would be passed."""

    reason = "LIMIT_EXCEEDED"


class Forbidden(TenonError):
    """The server's settings refuse the request."""

    reason = "FORBIDDEN"


class Unavailable(TenonError):
    """AWS, Kubernetes or the server did not answer, or not yet. The same request may work later."""

    reason = "UNAVAILABLE"


class AccessDenied(TenonError):
    """Tenon itself lacks credentials, a region or a permission. The message says what to do."""

    reason = "ACCESS_DENIED"


class AwsRefused(TenonError):
    """AWS understood the call and said no, so it had no effect."""

    reason = "AWS_REFUSED"

    @property
    def code(self) -> str:
        return self.details["awsCode"]


class Cancelled(Unavailable):
    """The caller has left. As after any `Unavailable`, an earlier request may have taken effect."""

    reason = "CANCELLED"
