"""HTTP requests and responses, the same in process and over a socket."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # With its query string.
    headers: Mapping[str, str]  # Names are in lower case.
    body: bytes


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


class ReplyLost(Exception):
    """The call took effect, and the transport must act as if the connection broke."""


Responder = Callable[[Request], Response]
