"""The soak's client, which calls Tenon as an autoscaler would and records the answers."""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import grpc

from tenon.model import labels
from tenon.v1 import cloud_provider_pb2 as pb

FAMILIES = [f"{category}{kind}" for category in "cmr" for kind in ("5", "5a", "6i", "6a", "6g", "7i", "7g")]
FLEET_SIZE = 200

_PASSING = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}
_PATIENCE_SECONDS = 300
# Until then an interruption is not noted, so a kill finds many that must be delivered again.
_NOTICE_SECONDS = 1


@dataclass
class ClientHistory:
    # Instance ids, by the name that they were launched under.
    launched: dict = field(default_factory=dict)
    deleted: set = field(default_factory=set)
    # Pairs of instance id and kind.
    sent: set = field(default_factory=set)
    heard: set = field(default_factory=set)
    # Answers that the protocol does not allow.
    surprises: list = field(default_factory=list)


class SoakClient:
    def __init__(self, aws, operations):
        self.history, self.counts, self.stopping = ClientHistory(), Counter(), threading.Event()
        # The stub of the server to call, which changes with each restart.
        self.provider = None
        self._aws, self._operations = aws, operations
        self._fleet, self._doomed, self._lock = [], [], threading.Lock()
        self.begun = 0

    def call(self, method, request, *, accept=None):
        """Retry as the protocol says to. None for the status `accept`, and for a surprise."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.stopping.is_set():
            try:
                return getattr(self.provider, method)(request, timeout=120)
            except grpc.RpcError as error:
                if error.code() == accept:
                    return None
                if error.code() not in _PASSING or time.monotonic() > deadline:
                    self.history.surprises.append(f"{method}: {error.code().name}: {error.details()}")
                    return None
            self.stopping.wait(0.4)
        return None

    def work(self, seed):
        chance = random.Random(seed)
        while (operation := self._next(chance)) and not self.stopping.is_set():
            operation()

    def _next(self, chance):
        with self._lock:
            if self.begun == self._operations:
                return None
            self.begun += 1
            if self._doomed:
                kind, subject = self._delete, self._doomed.pop(0)
            elif chance.random() > len(self._fleet) / (2 * FLEET_SIZE):
                kind, subject = self._create, f"soak-{self.begun}"
            else:
                # Some are taken so young that EC2 does not show them yet.
                subject = self._fleet.pop(-1 if chance.random() < 0.1 else 0)
                kind = self._interrupt if chance.random() < 0.5 else self._delete
            self.counts[kind.__name__.lstrip("_")] += 1
        return lambda: kind(subject, chance)

    def _create(self, name, chance):
        wanted = {labels.FAMILY: chance.sample(FAMILIES, 1), labels.SIZE: ["large", "xlarge"]}
        request = pb.CreateRequest(
            name=name,
            count=2 if chance.random() < 0.1 else 1,
            requirements=[{"key": key, "operator": "In", "values": values} for key, values in wanted.items()],
        )
        reply = self.call("Create", request, accept=grpc.StatusCode.RESOURCE_EXHAUSTED)
        instances = list(reply.instances) if reply else []
        self.history.launched[name] = set(map(id_of, instances))
        if instances and chance.random() < 0.05:
            again = self.call("Create", request)
            if again and set(map(id_of, again.instances)) != self.history.launched[name]:
                self.history.surprises.append(f"Create: a repeat of {name} gave other instances")
        with self._lock:
            self._fleet += instances

    def _delete(self, instance, _chance):
        self.call(
            "Delete", pb.DeleteRequest(provider_id=instance.provider_id), accept=grpc.StatusCode.NOT_FOUND
        )
        self.history.deleted.add(id_of(instance))

    def _interrupt(self, instance, chance):
        kinds = ["scheduled-change", "state-change"]
        if instance.capacity_type == labels.SPOT:
            kinds += ["spot-interruption", "rebalance-recommendation"] * 2
        kind = chance.choice(kinds)
        self.history.sent.add((id_of(instance), kind))
        if kind == "state-change":
            self.history.deleted.add(id_of(instance))
        self._aws.interrupt(kind, id_of(instance), sns=chance.random() < 0.1)

    def listen(self):
        """Acknowledge each interruption, and have its instance deleted."""
        first_seen = {}
        while not self.stopping.wait(0.3):
            reply = self.call("GetInterruptions", pb.GetInterruptionsRequest(wait_seconds=1))
            now, pending = time.monotonic(), reply.interruptions if reply else ()
            first_seen = {interruption.id: first_seen.get(interruption.id, now) for interruption in pending}
            noted = [
                interruption
                for interruption in pending
                if now - first_seen[interruption.id] >= _NOTICE_SECONDS
            ]
            for interruption in noted:
                self._note(interruption)
            if noted:
                self.call(
                    "AckInterruptions",
                    pb.AckInterruptionsRequest(ids=[interruption.id for interruption in noted]),
                )

    def _note(self, interruption):
        name = pb.InterruptionKind.Name(interruption.kind).removeprefix("INTERRUPTION_KIND_")
        pair = (id_of(interruption), name.lower().replace("_", "-"))
        with self._lock:
            if pair in self.history.sent and pair not in self.history.heard:
                self._doomed.append(interruption)
            self.history.heard.add(pair)

    def listed(self):
        reply = self.call("List", pb.ListRequest())
        return set(map(id_of, reply.instances if reply else ()))


def id_of(message):
    return message.provider_id.rpartition("/")[2]
