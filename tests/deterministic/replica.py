"""One Tenon process, as far as the provider goes: its memory, its background work and its death."""

import math
from contextlib import suppress
from functools import partial

from tenon.model.cluster import Cluster
from tenon.model.errors import TenonError
from tenon.model.frozen import FrozenMap
from tenon.provider import Clients, Cloud
from tenon.provider.classes.network import read_zone_ids
from tests.support.cloud import region_of

FAMILIES = ("m5", "m6i")


class Killed(BaseException):
    """`kill -9`: no handler of Tenon's may catch it."""


class Replica:
    def __init__(self, session, clock, settings):
        self.clock, self.is_loaded, self.leads = clock, False, False
        # Counts down before each request is sent, and again once it has taken effect.
        self.fuse = math.inf
        self.cloud = Cloud(Clients(session, clock), clock, settings, Cluster("sandbox", "", "", "", "", ""))
        for event in (
            "request-created.ec2",
            "response-received.ec2",
            "request-created.sqs",
            "response-received.sqs",
        ):
            session.events.register(event, self._burn)
        self.cloud.catalog.refresh_hardware = self._reuse_hardware
        self.poller = self.cloud.open_queue("sandbox")
        self._due = {}

    def _burn(self, **_):
        self.fuse -= 1
        if self.fuse <= 0:
            raise Killed

    def _reuse_hardware(self):
        self.cloud.catalog.region = region_of(FAMILIES)
        self.cloud.catalog.zone_ids = FrozenMap(read_zone_ids(self.cloud.clients))

    def start(self, *, leading):
        """Load, and lead if asked to. It stays as it was if AWS does not answer."""
        with suppress(TenonError):
            if not self.is_loaded:
                self.cloud.load()
                self.is_loaded = True
            elif leading:
                self.cloud.begin_term()
            self.leads = leading

    def due_jobs(self, aws):
        """Those whose time has come, as the manager would run them."""
        if not self.is_loaded:
            return []
        now, jobs = self.clock.monotonic(), []
        for task in self.cloud.periodic_tasks():
            if self.leads or not task.mutates:
                first = now if task.mutates else now + task.seconds
                if self._due.setdefault(task.name, first) <= now:
                    self._due[task.name] = now + task.seconds
                    jobs.append(task.run)
        if self.leads:
            poller = self.poller
            # A long poll makes no request of its own until there is a message.
            jobs += [partial(poller.receive, 0)] * math.ceil(aws.queue_depth().visible / 10)
            jobs += [poller.look_up, poller.keep_hidden, partial(poller.save, 0), partial(poller.delete, 0)]
        return jobs
