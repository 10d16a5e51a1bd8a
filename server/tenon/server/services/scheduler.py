"""SchedulerService."""

from google.protobuf.message import Message
from prometheus_client import Gauge, Histogram

from tenon.model.clock import Clock
from tenon.scheduler.problem import PoolOffer
from tenon.server.inputs.store import ManifestStore
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.server.simulation.host import Host
from tenon.server.simulation.messages import Job, NeedOffers
from tenon.server.simulation.offers import Clouds
from tenon.server.simulation.workers import Workers
from tenon.v1 import scheduler_pb2 as pb

RUNNING = Gauge("tenon_simulations_running", "Simulations in flight")
SECONDS = Histogram(
    "tenon_simulation_seconds",
    "How long simulations took to give a plan",
    buckets=(0.1, 0.5, 1, 2.5, 5, 15, 60, 300),
)


class SchedulerService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["SchedulerService"]
    ANY_REPLICA = RAW = ("Simulate", "Savings", "Diff", "ExplainPod")

    def __init__(
        self,
        workers: Workers,
        clouds: Clouds,
        store: ManifestStore,
        host: Host,
        clock: Clock,
        settings: pb.SchedulingSettings,
    ) -> None:
        self._host, self._settings = host, settings
        self._workers, self._clouds, self._store, self._clock = workers, clouds, store, clock
        RUNNING.set_function(lambda: workers.running)

    def Simulate(self, request: bytes, _: Context) -> bytes:
        return self._run(Job.SIMULATE, pb.SimulateRequest(scheduling=self._settings), request)

    def Savings(self, request: bytes, _: Context) -> bytes:
        return self._run(Job.SAVINGS, pb.SavingsRequest(scheduling=self._settings), request)

    def Diff(self, request: bytes, _: Context) -> bytes:
        return self._run(Job.DIFF, pb.DiffRequest(scheduling=self._settings), request)

    def ExplainPod(self, request: bytes, _: Context) -> bytes:
        return self._run(Job.EXPLAIN_POD, pb.ExplainPodRequest(scheduling=self._settings), request)

    def _run(self, job: Job, defaults: Message, request: bytes) -> bytes:
        began = self._clock.monotonic()
        # Joined messages are parsed as one, in which the later one's fields win.
        reply = self._workers.run(job, defaults.SerializeToString() + request, self._resolve, self._host)
        SECONDS.observe(self._clock.monotonic() - began)
        return reply

    def _resolve(self, need: NeedOffers) -> tuple[list[PoolOffer], list[str]]:
        if need.is_whole:
            return self._clouds.resolve(need.given, need)
        # The server would launch with its own pool, so that wins over a Karpenter's of the same name.
        return self._clouds.resolve(need.live.overlaid(self._store.given).overlaid(need.given), need)
