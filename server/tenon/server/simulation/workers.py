"""The server's side of its worker processes. Requests and responses pass through as bytes."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import structlog

from tenon.model import deadlines
from tenon.model.errors import LimitExceeded, NotConfigured, TenonError, Unavailable
from tenon.model.instance_types import InstanceType
from tenon.server.logs import REQUEST_ID
from tenon.server.simulation.cluster import Read, read_cluster
from tenon.server.simulation.memory import MemoryCap
from tenon.server.simulation.messages import Done, Fault, Job, NeedCluster, NeedHost, NeedOffers, Offers

if TYPE_CHECKING:
    from tenon.server.simulation.engine import ResolvePools
    from tenon.server.simulation.host import Host

log = structlog.get_logger()

_POLL_SECONDS = 0.05
# Python seldom gives memory back, so a worker that has handled this much is replaced.
_LARGE_BYTES, _LONG_SECONDS = 32 << 20, 10


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                # -P: no module in the working directory may stand in for one of Tenon's libraries.
                [sys.executable, "-P", "-m", "tenon.server.simulation.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the server, which lets a simulation in flight finish.
                start_new_session=True,
                env={
                    "OPENBLAS_NUM_THREADS": "1",
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                },
            )
        self.connection = Connection(ours.detach())

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()


class Workers:
    def __init__(self, most: int, read: Read | None, most_bytes: int = 0) -> None:
        self._most, self._read, self._memory = most, read, MemoryCap(most_bytes)
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Job] = {}
        self._closed = False
        self._lock = threading.Lock()

    @property
    def running(self) -> int:
        return sum(job is not Job.PLAN_STEPS for job in list(self._busy.values()))

    def warm(self) -> None:
        with self._lock:
            if not self._idle and not self._closed:
                self._idle.append(_Worker())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.process.kill()
            while self._idle:
                self._idle.pop().close()

    def run(self, job: Job, request: bytes, resolve: "ResolvePools", host: "Host | None" = None) -> bytes:
        """The worker is killed as soon as the caller leaves."""
        worker, began, reusable = self._take(job), time.monotonic(), False
        try:
            worker.connection.send(job)
            outcome = self._converse(worker, request, resolve, host)
            size = len(request) + (len(outcome) if isinstance(outcome, bytes) else 0)
            reusable = size < _LARGE_BYTES and time.monotonic() - began < _LONG_SECONDS
        except (EOFError, OSError):
            problem = "the simulation's process ended early, most likely for want of memory"
            raise TenonError(problem, reason="WORKER_LOST") from None
        finally:
            self._give_back(worker, reusable)
        if isinstance(outcome, TenonError):
            raise outcome
        return outcome

    def _take(self, job: Job) -> _Worker:
        with self._lock:
            if self._closed:
                raise Unavailable("the server is stopping")
            if job is not Job.PLAN_STEPS and self.running >= self._most:
                raise LimitExceeded(f"the server is running its --max-concurrent-simulations, {self._most}")
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else _Worker()
            self._busy[worker] = job
            return worker

    def _give_back(self, worker: _Worker, reusable: bool) -> None:
        with self._lock:
            del self._busy[worker]
            if reusable and not self._closed:
                self._idle.append(worker)
                return
        worker.close()
        self.warm()

    def _converse(
        self, own: _Worker, request: bytes, resolve: "ResolvePools", host: "Host | None"
    ) -> bytes | TenonError:
        worker = own.connection
        worker.send_bytes(request)
        while True:
            deadlines.check()
            self._check_memory(own)
            if not worker.poll(_POLL_SECONDS):
                continue
            match worker.recv():
                case NeedOffers() as need:
                    worker.send(_offers(resolve, need))
                case NeedHost() as call:
                    worker.send(_called(host, call))
                case NeedCluster(without):
                    self._send_cluster(worker, without)
                case Done():
                    return worker.recv_bytes()
                case TenonError() as error:
                    return error
                case Fault(traceback):
                    log.error("a simulation met a fault in Tenon", exception=traceback)
                    raise TenonError(f"a fault in Tenon; its log has more under request {REQUEST_ID.get()}")

    def _check_memory(self, own: _Worker) -> None:
        with self._lock:
            pids = [worker.process.pid for worker in self._busy]
        if self._memory.to_end(pids) == own.process.pid:
            raise LimitExceeded(
                f"simulations may use {max(0, self._memory.allowed()) >> 20:,} MiB together, and this one "
                "needs more; raise the server's memory limit or --simulation-memory-mib"
            )

    def _send_cluster(self, worker: Connection, without: frozenset[str]) -> None:
        try:
            if self._read is None:
                raise NotConfigured(
                    "this server cannot read the cluster; start it with --kubeconfig or --in-cluster"
                )
            for batch in read_cluster(self._read, without):
                worker.send(batch)
        except TenonError as error:
            worker.send(error)
        else:
            worker.send(Done())


def _called(host: "Host | None", call: NeedHost) -> object:
    if host is None:
        return NotConfigured("this question needs a server's manifests and instances")
    try:
        return getattr(host, call.method)(*call.arguments)
    except TenonError as error:
        return error


def _offers(resolve: "ResolvePools", need: NeedOffers) -> Offers | TenonError:
    try:
        offers, warnings = resolve(need)
    except TenonError as error:
        return error
    catalogs = _pickled(tuple(_TypesKey(offer.instance_types) for offer in offers))
    return Offers([replace(offer, instance_types=()) for offer in offers], catalogs, warnings)


class _TypesKey:
    """A cache key by identity: a view keeps its tuple until it changes, and hashing the tuple is slow."""

    def __init__(self, types: tuple[InstanceType, ...]) -> None:
        self.types = types

    def __hash__(self) -> int:
        return id(self.types)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _TypesKey) and other.types is self.types


@lru_cache(maxsize=2)
def _pickled(catalogs: tuple[_TypesKey, ...]) -> bytes:
    return pickle.dumps([catalog.types for catalog in catalogs])
