"""SchedulerService."""

from prometheus_client import Gauge, Histogram

from tenon.model.manifests import Manifests
from tenon.scheduler.problem import PoolOffer
from tenon.server.app import App
from tenon.server.rpc.registry import Context
from tenon.server.simulation.offers import resolve_pools
from tenon.server.simulation.workers import Workers
from tenon.v1 import scheduler_pb2 as pb

RUNNING = Gauge("tenon_simulations_running", "Simulations in flight")
SECONDS = Histogram(
    "tenon_simulation_seconds",
    "How long simulations took to give a plan",
    buckets=(0.1, 0.5, 1, 2.5, 5, 15, 60, 300),
)


class SchedulerService:
    def __init__(self, app: App) -> None:
        self._app = app
        self.workers = Workers(
            app.options.simulation.max_concurrent_simulations, self._resolve, app.options.kube
        )

    def Simulate(self, request: bytes, context: Context) -> bytes:
        began = self._app.clock.monotonic()
        reply = self.workers.simulate(request, context.is_active)
        SECONDS.observe(self._app.clock.monotonic() - began)
        return reply

    def _resolve(self, live: Manifests, given: Manifests) -> tuple[list[PoolOffer], list[str]]:
        # The server would launch with its own pool, so that wins over a Karpenter's of the same name.
        store = self._app.manifests
        return resolve_pools(self._app.cloud, live.overlaid(store.given).overlaid(given), store.defaults)


def install(app: App) -> None:
    service = SchedulerService(app)
    described = pb.DESCRIPTOR.services_by_name["SchedulerService"]
    app.rpc.add(described, service, harmless=["Simulate"], raw=["Simulate"])
    RUNNING.set_function(lambda: service.workers.running)
    if app.options.simulation.warm_worker:
        app.on_start.append(service.workers.warm)
    app.on_stop.append(service.workers.close)
