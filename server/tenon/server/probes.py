"""/metrics, /healthz and /readyz over HTTP."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from importlib.metadata import version
from socketserver import ThreadingTCPServer

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Gauge, disable_created_metrics, generate_latest

from tenon.model.errors import InvalidInput
from tenon.runtime.manager import Manager, Stage
from tenon.server.rpc.address import TcpAddress, parse_tcp_address
from tenon.server.rpc.gate import Gate

log = structlog.get_logger()

BUILD = Gauge("tenon_build_info", "Always 1", ["version"])
LEADER = Gauge("tenon_leader", "1 on the replica that acts, and 0 on a standby or a read-only one")
IN_FLIGHT = Gauge("tenon_rpc_in_flight", "Calls that hold a slot")


def serve_probes(manager: Manager, listen: str, gate: Gate, stopping: threading.Event) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    BUILD.labels(version("tenon-provider-aws")).set(1)
    LEADER.set_function(lambda: gate.leading)
    IN_FLIGHT.set_function(lambda: gate.in_flight)
    address = parse_tcp_address(listen, "--metrics-listen")
    endpoint = _Endpoint(address, lambda: gate.loaded and not stopping.is_set())
    log.info("metrics and probes are on", metrics_address=str(endpoint.address))

    def accept() -> float:
        endpoint.handle_request()
        return 0

    manager.loop("probes", accept, stage=Stage.PROCESS, read_only=True)
    manager.on_stop("probes", endpoint.server_close, stage=Stage.PROCESS)


class _Endpoint(ThreadingTCPServer):
    timeout = 1
    allow_reuse_address = daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, address: TcpAddress, is_ready: Callable[[], bool]) -> None:
        self.is_ready = is_ready
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__((address.host, address.port), _Request)
        except OSError as error:
            problem = f"cannot listen on {address}: {error.strerror}"
            raise InvalidInput(problem, field="--metrics-listen") from None
        self.address = TcpAddress(address.host, self.server_address[1])

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(self, request: object, client_address: object) -> None:
        """A scraper that hangs up is no news, and a traceback would break the log's format."""


class _Request(BaseHTTPRequestHandler):
    server: _Endpoint
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._answer(200, generate_latest(), CONTENT_TYPE_PLAIN_0_0_4)
            case "/readyz" if not self.server.is_ready():
                self._answer(503, b"not ready\n")
            case "/healthz" | "/readyz":
                self._answer(200, b"ok\n")
            case _:
                self._answer(404, b"there are /metrics, /healthz and /readyz\n")

    def _answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes would drown the log."""
