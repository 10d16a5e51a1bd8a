"""Metrics, probes and leader election."""

from importlib.metadata import version

import structlog
from prometheus_client import Gauge, disable_created_metrics

from tenon.runtime import election
from tenon.server.app import App
from tenon.server.operating import aws_metrics
from tenon.server.operating.endpoint import Endpoint
from tenon.server.rpc.address import TcpAddress, parse_tcp_address

log = structlog.get_logger()

BUILD = Gauge("tenon_build_info", "Always 1", ["version"])
LEADER = Gauge("tenon_leader", "1 on the replica that acts, and 0 on a standby or a read-only one")
IN_FLIGHT = Gauge("tenon_rpc_in_flight", "Calls that have begun and not ended")


def install(app: App) -> None:
    if given := app.options.operating.metrics_listen:
        _serve_metrics(app, parse_tcp_address(given, "--metrics-listen"))
    election.install(app)


def _serve_metrics(app: App, address: TcpAddress) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    BUILD.labels(version("tenon-provider-aws")).set(1)
    LEADER.set_function(lambda: app.gate.leading)
    IN_FLIGHT.set_function(lambda: app.gate.in_flight)
    aws_metrics.install(app)

    def start() -> None:
        endpoint = Endpoint(address, lambda: app.gate.loaded and not app.stopping.is_set())
        endpoint.start()
        app.on_stop.insert(0, endpoint.stop)
        log.info("metrics and probes are on", metrics_address=str(endpoint.address))

    app.on_start.append(start)
