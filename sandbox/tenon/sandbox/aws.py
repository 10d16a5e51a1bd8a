"""One isolated AWS account, and the controls that a test or a user has over it."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial

import boto3

from tenon.sandbox.calls import PERMISSIONS_FILE, AwsCallLog
from tenon.sandbox.consistency import Consistency
from tenon.sandbox.ec2.buckets import TokenBuckets
from tenon.sandbox.ec2.catalog import Ec2Catalog
from tenon.sandbox.ec2.fleets import Fleets
from tenon.sandbox.ec2.hardware import Estimate, crude_price
from tenon.sandbox.ec2.images import Ec2Images
from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.ec2.instances import Ec2Instances
from tenon.sandbox.ec2.launcher import Ec2Launcher
from tenon.sandbox.ec2.network import Vpc
from tenon.sandbox.ec2.placement_groups import Ec2PlacementGroups
from tenon.sandbox.ec2.reservations import Ec2Reservations
from tenon.sandbox.ec2.spot_scores import SpotScores
from tenon.sandbox.ec2.statuses import Ec2Statuses
from tenon.sandbox.ec2.tags import Tags
from tenon.sandbox.ec2.templates import Ec2LaunchTemplates
from tenon.sandbox.faults import Faults
from tenon.sandbox.geography import HOME, Geography
from tenon.sandbox.nodes.api import NodeApi
from tenon.sandbox.seed import ZONE_IDS
from tenon.sandbox.service import AwsError, SystemClock, TimeSource, handlers
from tenon.sandbox.services.arc import Arc
from tenon.sandbox.services.eks import Eks
from tenon.sandbox.services.events import EventBridge
from tenon.sandbox.services.iam import Iam, Sts
from tenon.sandbox.services.pricing import Pricing
from tenon.sandbox.services.queue import QueueDepth
from tenon.sandbox.services.sqs import Sqs
from tenon.sandbox.services.ssm import Ssm
from tenon.sandbox.wire.layer import Layer
from tenon.sandbox.wire.session import session_for

DEFAULT_NOTICE = timedelta(days=7)
_IMPAIRED_FOR = timedelta(minutes=5)
_RECLAIMED = "Server.SpotInstanceTermination"
_SETTLES_AS = {
    "stopping": "stopped",
    "stopped": "stopped",
    "shutting-down": "terminated",
    "terminated": "terminated",
}


class EventKind(StrEnum):
    SPOT_INTERRUPTION = "spot-interruption"
    REBALANCE_RECOMMENDATION = "rebalance-recommendation"
    SCHEDULED_CHANGE = "scheduled-change"
    STATE_CHANGE = "state-change"
    STATUS_CHECK_FAILED = "status-check-failed"
    RESERVATION_ENDING = "reservation-ending"


class Sandbox:
    def __init__(
        self,
        prices: Mapping[str, float] | None = None,
        estimate: Estimate | None = None,
        *,
        clock: TimeSource | None = None,
        seed: int = 0,
        geography: Geography = HOME,
        lists_spot_prices: bool = True,
    ) -> None:
        """`prices` are on-demand prices by type. Fleets use `estimate` for a type that has none.

        Another `geography` is for planning: launches, events and Nodes know only the usual one.
        """
        self._region = geography.region
        self._clock = clock = clock or SystemClock()
        self._lock = threading.RLock()
        self._background = ExitStack()
        self.faults = Faults(seed)
        self.calls = AwsCallLog(os.environ.get(PERMISSIONS_FILE))

        consistency = Consistency(clock, self.faults)
        self._sqs = Sqs(clock, self.faults)
        self._events = EventBridge(clock, self._sqs.deliver)
        self._instances = Ec2Instances(clock, consistency, self._events.state_change)
        self._statuses = Ec2Statuses(self._instances)
        # Told of what no event announces, so that a server in this process need not wait for its next poll.
        self.status_listeners: list[Callable[[], None]] = []
        self.shift_listeners: list[Callable[[], None]] = []
        eks = Eks()
        self._arc = Arc(clock, lambda: eks.has_zonal_shift)
        self._warned: set[str] = set()
        network, images, iam = Vpc(geography), Ec2Images(clock), Iam(clock, consistency)
        self._ssm, self.pricing = Ssm(images), Pricing(prices or {})
        catalog = Ec2Catalog(prices or {}, estimate or crude_price, clock, geography, lists_spot_prices)
        templates = Ec2LaunchTemplates(clock, consistency)
        reservations, groups = Ec2Reservations(clock, self._instances), Ec2PlacementGroups(self._instances)
        launcher = Ec2Launcher(
            network, images, self._instances, reservations, groups, iam, self.faults, clock
        )
        fleets = Fleets(templates, network, catalog, launcher, self.faults, clock)
        tags = Tags(
            {
                "i": self._instances.taggable,
                "lt": templates.with_id,
                "ami": images.image,
                "cr": reservations.with_id,
                "subnet": network.subnet,
                "sg": network.group,
            }
        )
        services = {
            "ec2": handlers(catalog, network, images, templates, fleets, launcher, self._instances, tags),
            "eks": handlers(eks),
            "arc-zonal-shift": handlers(self._arc),
            "iam": handlers(iam),
            "pricing": handlers(self.pricing),
            "sqs": handlers(self._sqs),
            "ssm": handlers(self._ssm),
            "sts": handlers(Sts()),
        }
        services["ec2"] |= handlers(self._statuses, reservations, groups, SpotScores(clock, self.faults))
        self.layer = Layer(services, self._lock, self.faults, self.calls, TokenBuckets(clock, self.faults))

    def session(self) -> boto3.Session:
        return session_for(partial(self.layer.respond, in_process=True), self._region)

    def instances(self, state: str | None = None) -> list[Ec2Instance]:
        """The instances, oldest first and recently terminated ones included. No lag applies."""
        with self._lock:
            return [instance for instance in self._instances.all() if state in (None, instance.state)]

    def interrupt(
        self,
        kind: EventKind | str,
        instance_id: str,
        *,
        start: datetime | None = None,
        state: str = "terminated",
        reason: str = "",
        sns: bool = False,
    ) -> str:
        """Queues one event and returns its id. An unknown instance stands for another cluster's.

        Only a state change touches the instance, and `reason` is its StateReason: by default a spot
        termination if it was warned, and otherwise its own shutdown.
        `start` is when a scheduled change begins. A failed status check has no event, and so no id.
        """
        match EventKind(kind):
            case EventKind.SPOT_INTERRUPTION:
                self._warned.add(instance_id)
                return self._events.spot_warning(instance_id, sns)
            case EventKind.RESERVATION_ENDING:
                return self._events.reservation_warning(instance_id, sns)
            case EventKind.REBALANCE_RECOMMENDATION:
                return self._events.rebalance(instance_id, sns)
            case EventKind.SCHEDULED_CHANGE:
                with self._lock:
                    event = self._statuses.schedule(instance_id, start or self._clock.now() + DEFAULT_NOTICE)
                return self._events.scheduled_change(instance_id, event, sns)
            case EventKind.STATUS_CHECK_FAILED:
                with self._lock:
                    self._statuses.fail(instance_id, self._clock.now() - _IMPAIRED_FOR)
                self._tell(self.status_listeners)
                return ""
            case EventKind.STATE_CHANGE:
                if state not in _SETTLES_AS:
                    raise ValueError(f"state must be one of {', '.join(_SETTLES_AS)}, not {state!r}")
                usual = _RECLAIMED if instance_id in self._warned else "Client.InstanceInitiatedShutdown"
                with self._lock:
                    self._instances.halt(instance_id, _SETTLES_AS[state], reason or usual)
                return self._events.state_change(instance_id, state, sns)

    def recover(self, instance_id: str) -> None:
        """Makes the instance pass its status checks, and cancels its scheduled events."""
        with self._lock:
            cancelled = self._statuses.recover(instance_id)
        for event in cancelled:
            self._events.scheduled_change(instance_id, event, False, "closed")
        self._tell(self.status_listeners)

    def shift_zone(self, zone: str, seconds: float | None = None) -> None:
        """Shifts the cluster away from a zone, given by name or id. With no `seconds`, it is an autoshift."""
        try:
            with self._lock:
                self._arc.shift(
                    ZONE_IDS.get(zone, zone), None if seconds is None else timedelta(seconds=seconds)
                )
        except AwsError as error:
            raise ValueError(error.message) from None
        self._tell(self.shift_listeners)

    def end_shifts(self) -> None:
        with self._lock:
            self._arc.end_all()
        self._tell(self.shift_listeners)

    @staticmethod
    def _tell(listeners: Sequence[Callable[[], None]]) -> None:
        for listener in listeners:
            listener()

    def interrupt_many(self, kind: EventKind | str, instance_ids: Sequence[str]) -> list[str]:
        with self._lock:  # A poll sees all of them or none.
            return [self.interrupt(kind, instance_id) for instance_id in instance_ids]

    def enqueue(self, bodies: Sequence[str]) -> None:
        """Puts any text on the interruption queue, a message each, without counting as calls."""
        for body in bodies:
            self._sqs.deliver(body)

    def queue_depth(self) -> QueueDepth:
        return self._sqs.depth()

    def release_images(self) -> None:
        """Publishes new node images, so that every `latest` alias resolves to another image."""
        with self._lock:
            self._ssm.release_images()

    def register_nodes(self, api: NodeApi) -> None:
        """Keeps a Node for each instance until the sandbox is closed."""
        # Imported late: the Kubernetes library is slow to load, and most commands need no Nodes.
        from tenon.sandbox.nodes.registrar import Registrar

        self._background.enter_context(Registrar(self.instances, api))

    def close(self) -> None:
        """Also ends long polls and hangs, so that their callers can stop at once."""
        self.faults.close()
        self._background.close()
        self._sqs.close()
