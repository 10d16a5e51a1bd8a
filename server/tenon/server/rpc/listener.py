"""The gRPC server itself, with health and reflection."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tenon.server.options.access import AccessOptions
from tenon.server.rpc.binding import bind
from tenon.server.rpc.gate import URGENT_SLOTS, Gate
from tenon.server.rpc.reflection import add_reflection
from tenon.server.rpc.registry import Registry

log = structlog.get_logger()

# So that reads from memory, health checks and refusals are answered while every slot is taken.
_SPARE_THREADS = 16
# For a request or a reply that is on its way, and so does not count as in flight.
_SECONDS_IN_TRANSIT = 3


class Listener:
    def __init__(self, options: AccessOptions, registry: Registry, gate: Gate) -> None:
        self._gate = gate
        self._server = grpc.server(
            ThreadPoolExecutor(
                options.max_concurrent_rpcs + URGENT_SLOTS + _SPARE_THREADS, thread_name_prefix="rpc"
            ),
            options=[
                ("grpc.max_receive_message_length", options.max_message_mib << 20),
                # Otherwise a second server could share the port unnoticed.
                ("grpc.so_reuseport", 0),
                # A watcher whose machine has died would otherwise count as in flight for two hours.
                ("grpc.keepalive_time_ms", 60_000),
                ("grpc.http2.max_pings_without_data", 0),
                # Clients may ping as often as Go's do at the most.
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
            ],
        )
        self.methods = {name: list(handlers) for name, handlers in registry.handlers.items()}
        for name, handlers in registry.handlers.items():
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
            self._server.add_registered_method_handlers(name, handlers)
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        add_reflection(self._server, [*self.methods, health.SERVICE_NAME])
        self.set_serving(False)
        address = bind(self._server, options)
        self.address = str(address)
        if not (address.is_local or options.uses_tls):
            log.warning("--insecure: whoever can reach this address can call Tenon", listen=self.address)

    def start(self) -> None:
        self._server.start()

    def set_serving(self, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self.methods):
            self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)

    def stop(self, grace_seconds: float) -> None:
        self._health.enter_graceful_shutdown()
        stopped, busy_at = self._server.stop(grace_seconds), time.monotonic()
        deadline = busy_at + grace_seconds
        while not stopped.wait(0.05):
            now = time.monotonic()
            if self._gate.in_flight:
                busy_at = now
            if now > min(deadline, busy_at + _SECONDS_IN_TRANSIT):
                # Health watches and reflection never end by themselves. Whatever gRPC then waits for must
                # not keep the Lease from being released.
                self._server.stop(0).wait(1)
                return
