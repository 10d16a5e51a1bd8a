"""One leader: it alone polls, mutates and cleans up, and it exits on losing the Lease."""

import re
import secrets
import socket
import threading

import structlog

from tenon.kube.leader_label import PodLabel
from tenon.kube.lease import Lease, LeaseLost
from tenon.model.errors import InvalidInput, TenonError
from tenon.server.app import App

log = structlog.get_logger()

_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"


def install(app: App) -> None:
    options = app.options.operating
    if not options.lease:
        if options.pod_name:
            raise InvalidInput("has no use without --lease", field="--pod-name")
        return
    named = re.fullmatch(f"({_DNS_LABEL})/({_DNS_LABEL})", options.lease)
    if not named:
        problem = "must be NAMESPACE/NAME, each of up to 63 small letters, digits and dashes"
        raise InvalidInput(problem, field="--lease")
    if not re.fullmatch(r"([a-z0-9][a-z0-9.-]{0,252})?", options.pod_name):
        raise InvalidInput("is not the name of a pod", field="--pod-name")
    if app.kube is None:
        raise InvalidInput("needs --kubeconfig or --in-cluster", field="--lease")
    if app.options.access.read_only:
        raise InvalidInput("has no use with --read-only, where every replica serves", field="--lease")
    namespace, name = named.groups()
    # Unique to the process, so that two given the same pod name still take turns.
    identity = f"{options.pod_name or socket.gethostname()}_{secrets.token_hex(4)}"
    lease = Lease(app.kube, app.clock, namespace, name, identity, options.lease_seconds)
    label = PodLabel(app.kube, namespace, options.pod_name, name) if options.pod_name else None
    Election(app, lease, label).install()


class Election:
    def __init__(self, app: App, lease: Lease, label: PodLabel | None) -> None:
        self._app, self._lease, self._label = app, lease, label
        self._name, self._pause = app.options.operating.lease, app.options.operating.lease_seconds / 7.5
        self._elected = False
        # Not `app.stopping`: the Lease is kept until the calls in flight have ended.
        self._resigning = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="lease", daemon=True)

    def install(self) -> None:
        app = self._app
        app.await_leadership = self._campaign
        app.on_load.append(self._prepare)
        app.on_stop.append(self._resign)
        # botocore emits this for each attempt, so a retry is stopped as well.
        app.cloud.clients.session.events.register("request-created", self._fence)
        if self._label:
            app.leader_jobs.every("leader-label", 2 * self._pause, self._keep_label, at_once=True)

    def _prepare(self) -> None:
        """A missing permission ends the start, instead of leaving two standbys."""
        if self._label:
            self._label.drop()  # The container may have led before it was restarted.
        if self._elected or self._lease.try_acquire():
            # A replica with no rival leads before it is SERVING, so that it refuses no first call.
            self._begin_term()
            self._app.cloud.inventory.refresh()
            self._app.await_leadership = None

    def _campaign(self) -> None:
        log.info("standing by", lease=self._name)
        while not self._try_acquire():
            if self._app.stopping.wait(self._pause / 2):
                return
        self._begin_term()

    def _begin_term(self) -> None:
        if not self._elected:
            self._elected = True
            log.info("elected", lease=self._name)
            self._renewer.start()
            threading.Thread(target=self._watch_term, name="lease-term", daemon=True).start()

    def _try_acquire(self) -> bool:
        try:
            return not self._app.stopping.is_set() and self._lease.try_acquire()
        except TenonError as error:
            log.warning("cannot ask for the Lease", lease=self._name, error=str(error))
            return False

    def _keep_renewing(self) -> None:
        while not self._resigning.wait(self._pause) and self._lease.is_held():
            try:
                self._lease.renew()
            except LeaseLost as error:
                self._step_down(error)
            except TenonError as error:
                log.warning("cannot renew the Lease", lease=self._name, error=str(error))

    def _keep_label(self) -> None:
        # A process that wakes from a long pause would otherwise take it from its successor.
        if self._label and self._lease.is_held():
            self._label.take()

    def _watch_term(self) -> None:
        """On a thread of its own, since a renewal can hang."""
        while not self._resigning.wait(0.1):
            if not self._lease.is_held():
                self._step_down(LeaseLost(f"could not renew the Lease {self._name} in time"))
                return

    def _step_down(self, why: LeaseLost) -> None:
        if not self._resigning.is_set():
            self._app.gate.leading = False
            self._app.stop(why)

    def _fence(self, **_: object) -> None:
        """Holds back the calls in flight too, and those of a process that wakes from a long pause."""
        if self._elected and (self._app.failure or not self._lease.is_held()):
            raise LeaseLost("this replica no longer leads; call the Service again")

    def _resign(self) -> None:
        self._resigning.set()
        # After a failure the Lease runs out instead, which gives calls already sent time to land.
        if not self._elected or self._app.failure:
            return
        self._renewer.join()
        try:
            self._lease.release()
            if self._label:
                self._label.drop()
        except TenonError as error:
            log.warning("cannot hand over cleanly", lease=self._name, error=str(error))
