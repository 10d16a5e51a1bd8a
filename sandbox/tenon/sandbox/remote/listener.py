"""Just enough HTTP/1.1 for AWS clients, on loopback. `http.server` costs more than most calls do."""

import socket
import socketserver
from contextlib import suppress
from http import HTTPStatus

import structlog

from tenon.sandbox.loopback import is_loopback
from tenon.sandbox.wire.messages import ReplyLost, Request, Responder, Response

_LONGEST_LINE = 16_384
_MOST_HEADERS = 100
_LARGEST_BODY = 64 << 20
_FRAMING = {"content-length", "transfer-encoding", "connection"}

log = structlog.get_logger()


class HttpListener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: str, respond: Responder) -> None:
        """Raises ValueError unless `address` is HOST:PORT on loopback, since no caller is authenticated."""
        host, port = _loopback(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.respond = respond
        super().__init__((host, port), _Connection)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"


def _loopback(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    if is_loopback(host) and port.isdecimal() and int(port) <= 65_535:
        return host, int(port)
    raise ValueError(f"the sandbox listens on loopback only, such as 127.0.0.1:4566, not on {address!r}")


class _Connection(socketserver.StreamRequestHandler):
    server: HttpListener
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError, ReplyLost):
            try:
                while request := self._read():
                    self._write(self._answer(request))
                    if request.headers.get("connection", "").lower() == "close":
                        return
            except ValueError:
                self._write(Response(400, {}, b"The request is not HTTP that the sandbox reads.\n"))

    def _read(self) -> Request | None:
        first = self._line()
        if not first:
            return None
        method, path, _ = first.split(" ")
        headers: dict[str, str] = {}
        while line := self._line():
            name, value = line.split(":", 1)
            headers[name.lower()] = value.strip()
            if len(headers) > _MOST_HEADERS:
                raise ValueError("too many headers")
        length = int(headers.get("content-length", 0))
        if not 0 <= length <= _LARGEST_BODY or "transfer-encoding" in headers:
            raise ValueError("no usable length")
        if headers.get("expect", "").lower() == "100-continue":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = self.rfile.read(length)
        # A caller that was killed in mid-request must not have half of it carried out.
        return Request(method, path, headers, body) if len(body) == length else None

    def _line(self) -> str:
        return self.rfile.readline(_LONGEST_LINE).decode("latin-1").rstrip("\r\n")

    def _answer(self, request: Request) -> Response:
        try:
            return self.server.respond(request)
        except ReplyLost:
            raise
        except Exception as error:
            log.error("the sandbox failed to answer a request", exc_info=error)
            return Response(500, {}, b"")

    def _write(self, response: Response) -> None:
        lines = [
            f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}",
            *(f"{name}: {value}" for name, value in response.headers.items() if name.lower() not in _FRAMING),
            f"Content-Length: {len(response.body)}\r\n\r\n",
        ]
        self.wfile.write("\r\n".join(lines).encode("latin-1") + response.body)
