"""The server's life: start, load, lead, stop."""

from collections.abc import Callable
from contextlib import ExitStack

import structlog
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, stop_when_event_set, wait_fixed

from tenon.model.errors import NodeClassNotReady, Unavailable
from tenon.server.app import App
from tenon.server.features import install_features
from tenon.server.rpc.listener import Listener

log = structlog.get_logger()

# Together, under Kubernetes' default grace period of 30 s.
_GRACE_FOR_CALLS, _GRACE_FOR_JOBS = 24, 3


class Server:
    def __init__(self, app: App) -> None:
        self.app = app
        install_features(app)
        self._add_chores()
        self.listener = Listener(app.options.access, app.rpc, app.gate)

    def _add_chores(self) -> None:
        app = self.app
        for chore in app.cloud.periodic_tasks():
            jobs = app.leader_jobs if chore.mutates else app.jobs
            jobs.every(chore.name, chore.seconds, chore.run, at_once=chore.mutates)
        app.jobs.every("manifests", 0.5, app.manifests.reload)
        # Classes that no call asks for would otherwise be dropped from memory.
        app.jobs.every("pools", 60, self._warm_pools)
        if app.nodes:
            app.leader_jobs.thread("nodes", app.nodes.run)

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `app.stop`, and raise the failure that it was given."""
        app = self.app
        with ExitStack() as stack:
            stack.callback(self._stop)
            self.listener.start()
            for hook in app.on_start:
                hook()
            self._patiently(self._load)
            app.jobs.start()
            leads = not app.options.access.read_only
            if leads and not app.await_leadership:
                self._lead()
            app.gate.loaded = True
            self.listener.set_serving(True)
            log.info("serving", address=self.listener.address, cluster=app.cloud.cluster.name)
            on_ready()
            if leads and app.await_leadership:
                app.await_leadership()
                # The last leader may have launched since this replica last listed.
                self._patiently(app.cloud.inventory.refresh)
                self._lead()
            app.stopping.wait()
        if app.failure:
            raise app.failure

    def _patiently(self, work: Callable[[], None]) -> None:
        app = self.app
        retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_delay(app.options.startup_timeout) | stop_when_event_set(app.stopping),
            wait=wait_fixed(1),
            reraise=True,
        )
        try:
            if not app.stopping.is_set():
                retrying(work)
        except Unavailable:
            if not app.stopping.is_set():
                raise

    def _load(self) -> None:
        self.app.cloud.load()
        for problem in self._warm_pools():
            log.warning("a NodePool cannot launch", error=problem)
        for hook in self.app.on_load:
            hook()

    def _warm_pools(self) -> list[str]:
        manifests, problems = self.app.manifests.current, []
        for name in manifests.pools:
            try:
                pool, node_class = manifests.bind(name)
                self.app.cloud.view(node_class, pool.requirements)
            except NodeClassNotReady as error:
                problems.append(str(error))
        return problems

    def _lead(self) -> None:
        if not self.app.stopping.is_set():
            for hook in self.app.on_lead:
                self._patiently(hook)
            self.app.leader_jobs.start()
            self.app.gate.leading = True

    def _stop(self) -> None:
        app = self.app
        app.stop()
        if app.failure:
            # The listener ends with the process. Stopping it would end calls as CANCELLED, which callers do
            # not retry, where a dropped connection is UNAVAILABLE.
            app.gate.leading = False
            self.listener.set_serving(False)
        else:
            self.listener.stop(_GRACE_FOR_CALLS)
        if app.aws.sandbox:
            app.aws.sandbox.close()
        app.leader_jobs.join(0 if app.failure else _GRACE_FOR_JOBS)
        for hook in reversed(app.on_stop):
            hook()
