"""What the sandbox needs of a Kubernetes client."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from tenon.sandbox.service import Record


class NodeApiError(Exception):
    """A failed call. `status` is the HTTP status, or 0 if the server did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NodeApi(Protocol):
    """Calls and watches raise NodeApiError when they fail."""

    def call(self, method: str, path: str, body: Record | None = None) -> Record:
        """Makes one request. A PATCH is a strategic merge patch."""

    def watch(self, path: str, query: Mapping[str, str]) -> Iterator[Record]:
        """Yields an ADDED event for every object that exists, then changes until the server ends it."""

    def close_watches(self) -> None:
        """Ends every watch, now and from now on."""
