"""Helpers that the sandbox's services share: actions, errors, paging and time."""

import hashlib
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

# A request's parameters or a result, shaped as boto3 shows them.
Record = dict[str, Any]
Handler = Callable[[Record], Record]

_Method = TypeVar("_Method", bound=Callable[..., Record])
_Item = TypeVar("_Item")


class AwsError(Exception):
    """An error as AWS would send it."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status


class TimeSource(Protocol):
    def now(self) -> datetime: ...

    def monotonic(self) -> float: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()


def action(method: _Method) -> _Method:
    """Marks a method as the handler of the AWS operation that boto3 calls by the same name."""
    method.__dict__["is_action"] = True
    return method


def handlers(*parts: object) -> dict[str, Handler]:
    return {
        name: getattr(part, name)
        for part in parts
        for name, member in vars(type(part)).items()
        if getattr(member, "is_action", False)
    }


def stable_id(prefix: str, name: str) -> str:
    """An id that is the same in every sandbox, so that it outlives a restart."""
    return f"{prefix}-0{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def page_size(params: Record, largest: int, smallest: int = 5) -> int:
    size: int = params.get("MaxResults", largest)
    if not smallest <= size <= largest:
        raise AwsError("InvalidParameterValue", f"MaxResults must be from {smallest} to {largest}.")
    return size


def page_start(params: Record) -> int:
    token = params.get("NextToken") or "0"
    if not token.isdecimal():
        raise AwsError("InvalidPaginationToken", "The pagination token is not valid.")
    return int(token)


def paged(
    key: str,
    items: Sequence[_Item],
    params: Record,
    size: int,
    render: Callable[[_Item], object] = lambda item: item,
) -> Record:
    start = page_start(params)
    result: Record = {key: [render(item) for item in items[start : start + size]]}
    if start + size < len(items):
        result["NextToken"] = str(start + size)
    return result
