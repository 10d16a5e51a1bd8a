"""The server's life: start, load, lead, stop."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, stop_when_event_set, wait_fixed

from tenon.kube.cache import ClusterCache
from tenon.model.clock import Clock
from tenon.model.errors import TenonError, Unavailable
from tenon.nodegroups.controller import NodeGroups
from tenon.provider import Cloud
from tenon.runtime.election import Election
from tenon.runtime.manager import Manager, Stage
from tenon.server.aws import Aws
from tenon.server.inputs.live import LiveManifests
from tenon.server.inputs.store import ManifestStore
from tenon.server.options.serve import ServeOptions
from tenon.server.rpc.expander_listener import ExpanderListener
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.listener import Listener

log = structlog.get_logger()

# Both count from the signal, and leave room within Kubernetes' default grace period of 30 s.
_GRACE_FOR_CALLS, _GRACE_FOR_ALL_WORK = 24, 27


@dataclass(frozen=True)
class Server:
    """Made by `wiring.build_server`."""

    options: ServeOptions
    clock: Clock
    aws: Aws
    manifests: ManifestStore
    live_manifests: LiveManifests | None
    cluster: ClusterCache | None
    groups: NodeGroups
    election: Election | None
    manager: Manager
    gate: Gate
    listener: Listener
    expander: ExpanderListener | None
    stopping: threading.Event

    @property
    def cloud(self) -> Cloud:
        return self.aws.cloud

    @property
    def failure(self) -> TenonError | None:
        """Why the server stopped by itself."""
        return self.election.failure if self.election else None

    def stop(self) -> None:
        self.stopping.set()

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `stop` is called or the Lease is lost."""
        try:
            self.listener.start()
            if self.expander:
                self.expander.start()
                log.info("the expander listens", address=self.expander.address)
            self.manager.start(Stage.PROCESS)
            self._retrying(self._load)
            self.manager.start(Stage.REPLICA)
            may_lead, election = not self.options.access.read_only, self.election
            # A replica with no rival leads before it is SERVING, so that it refuses no first call.
            if may_lead and (election is None or election.is_elected):
                self._lead()
            self.gate.loaded = True
            self.listener.set_serving(True)
            log.info("serving", address=self.listener.address, cluster=self.cloud.cluster.name)
            on_ready()
            if election and not election.is_elected:
                election.campaign()
                # The last leader may have launched since this replica last listed.
                self._retrying(self.cloud.begin_term)
                self._lead()
            # Only this thread runs signal handlers, and a signal that reaches another does not wake it.
            while not self.stopping.wait(1):
                pass
        finally:
            self._shut_down()

    def _retrying(self, work: Callable[[], None]) -> None:
        retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_delay(self.options.startup_timeout) | stop_when_event_set(self.stopping),
            wait=wait_fixed(1),
            reraise=True,
        )
        try:
            if not self.stopping.is_set():
                retrying(work)
        except Unavailable:
            if not self.stopping.is_set():
                raise

    def _load(self) -> None:
        self.cloud.load()
        if self.live_manifests:
            self.live_manifests.load()
        for problem in self.cloud.resolve_classes(self.manifests.current):
            log.warning("a NodePool cannot launch", error=problem)
        if self.election and self.election.try_once():
            self.cloud.begin_term()
        if not self.options.access.read_only:
            self.groups.load()

    def _lead(self) -> None:
        if not self.stopping.is_set():
            if self.cluster:
                self.cluster.nodes.informer.start()
            self.manager.start(Stage.LEADER)
            self.gate.leading = True

    def _shut_down(self) -> None:
        self.stopping.set()
        if self.expander:
            self.expander.stop()
        deadline = time.monotonic() + (0 if self.failure else _GRACE_FOR_ALL_WORK)
        if self.failure:
            # The listener ends with the process. Stopping it would end calls as CANCELLED, which callers do
            # not retry, where a dropped connection is UNAVAILABLE.
            self.gate.leading = False
            self.listener.set_serving(False)
        else:
            # Background work goes on meanwhile, since calls wait for some of it.
            self.listener.stop(_GRACE_FOR_CALLS)
        unfinished = self.manager.stop(Stage.LEADER, Stage.REPLICA, seconds=deadline - time.monotonic())
        unfinished += self.manager.stop(Stage.PROCESS, seconds=0 if self.failure else 2)
        if self.aws.sandbox:
            self.aws.sandbox.close()
        if unfinished and not self.failure:
            log.warning("exiting with work unfinished, so any Lease is left to run out", work=unfinished)
        elif self.election:
            self.election.resign()
