"""The RPCs that inject faults and events into the sandbox, and show its state."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, NotFound, TenonError
from tenon.provider import NAME
from tenon.sandbox import reserving, seed
from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.faults import KINDS, Fault
from tenon.server.rpc.service import Service
from tenon.v1 import sandbox_pb2 as pb
from tenon.v1.cloud_provider_pb2 import InterruptionKind

if TYPE_CHECKING:
    from tenon.sandbox.aws import Sandbox
    from tenon.sandbox.remote.client import RemoteSandbox

_LONGEST_NOTICE = timedelta(days=365)
_SPOT_ONLY = ("spot-interruption", "rebalance-recommendation")
_IN_STATUS = ("scheduled-change", "status-check-failed")


class SandboxService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["SandboxService"]
    # A fault must be within reach while it has filled every slot. The other calls make the server read AWS.
    FROM_MEMORY = ("InjectFault", "ClearFaults", "GetState", "Interrupt", "Recover")

    def __init__(
        self,
        sandbox: Sandbox | RemoteSandbox,
        clock: Clock,
        refresh_classes: Callable[[], None] = lambda: None,
    ) -> None:
        self._sandbox, self._clock, self._refresh_classes = sandbox, clock, refresh_classes

    def InjectFault(self, request: pb.InjectFaultRequest, _: object) -> pb.InjectFaultResponse:
        self._sandbox.faults.inject(_fault_from(request.fault))
        return pb.InjectFaultResponse(faults=self._faults())

    def ClearFaults(self, request: pb.ClearFaultsRequest, _: object) -> pb.ClearFaultsResponse:
        self._sandbox.faults.clear(spelled(pb.FaultKind, request.kind) if request.kind else None)
        return pb.ClearFaultsResponse(faults=self._faults())

    def GetState(self, request: pb.GetStateRequest, _: object) -> pb.GetStateResponse:
        waiting, in_flight = self._sandbox.queue_depth()
        return pb.GetStateResponse(
            faults=self._faults(),
            instances=map(_instance_message, self._sandbox.instances()),
            calls=self._sandbox.calls.counts(),
            messages_waiting=waiting,
            messages_in_flight=in_flight,
        )

    def Interrupt(self, request: pb.InterruptRequest, _: object) -> pb.InterruptResponse:
        kind = spelled(InterruptionKind, request.kind)
        details = self._details(kind, request)
        targets = self._targets(request.target)
        try:
            if kind == "status-check-failed":
                self._sandbox.interrupt_many(kind, [instance.id for instance in targets])
            else:
                for instance in targets:
                    self._sandbox.interrupt(kind, instance.id, sns=request.sns, **details)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        reply = pb.InterruptResponse(provider_ids=[instance.provider_id for instance in targets])
        if kind in _SPOT_ONLY and any(instance.capacity_type != "spot" for instance in targets):
            reply.warnings.append("AWS sends this to spot instances only, and this one is on demand")
        is_polled = kind in _IN_STATUS and self._sandbox.calls["ec2:DescribeInstanceStatus"]
        if kind == "status-check-failed" and not is_polled:
            reply.warnings.append("nothing polls the status checks; serve with --status-checks")
        elif not (is_polled or self._sandbox.calls["sqs:ReceiveMessage"]):
            reply.warnings.append(f"nothing polls the queue; serve with --interruption-queue {seed.QUEUE}")
        return reply

    def Recover(self, request: pb.RecoverRequest, _: object) -> pb.RecoverResponse:
        targets = self._targets(request.target)
        for instance in targets:
            self._sandbox.recover(instance.id)
        return pb.RecoverResponse(provider_ids=[instance.provider_id for instance in targets])

    def Reserve(self, request: pb.ReserveRequest, _: object) -> pb.ReserveResponse:
        if not 0 <= request.ends_in.seconds <= _LONGEST_NOTICE.total_seconds():
            raise InvalidInput("must be from now to a year", field="endsIn")
        end = self._clock.now() + request.ends_in.ToTimedelta() if request.HasField("ends_in") else None
        where = (request.instance_type, request.zone)
        wanted = reserving.Wanted(*where, request.count or 1, request.kind or "targeted", end, request.tags)
        try:
            reservation_id = reserving.reserve(self._sandbox.session().client("ec2"), wanted)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        self._show_the_server()
        return pb.ReserveResponse(id=reservation_id)

    def CancelReservation(
        self, request: pb.CancelReservationRequest, _: object
    ) -> pb.CancelReservationResponse:
        try:
            reserving.cancel(self._sandbox.session().client("ec2"), request.id)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        self._show_the_server()
        return pb.CancelReservationResponse()

    def ShiftZone(self, request: pb.ShiftZoneRequest, _: object) -> pb.ShiftZoneResponse:
        try:
            seconds = request.expires_in.seconds if request.HasField("expires_in") else None
            self._sandbox.shift_zone(request.zone[:80], seconds)
        except (ValueError, OverflowError) as error:
            raise InvalidInput(str(error)) from None
        return pb.ShiftZoneResponse()

    def EndShifts(self, request: pb.EndShiftsRequest, _: object) -> pb.EndShiftsResponse:
        self._sandbox.end_shifts()
        return pb.EndShiftsResponse()

    def ReleaseImages(self, request: pb.ReleaseImagesRequest, _: object) -> pb.ReleaseImagesResponse:
        self._sandbox.release_images()
        self._show_the_server()
        return pb.ReleaseImagesResponse()

    def _show_the_server(self) -> None:
        # The change is made even if a fault stops this read, and the periodic one then finds it.
        with suppress(TenonError):
            self._refresh_classes()

    def _faults(self) -> list[pb.Fault]:
        return [_fault_message(fault) for fault in self._sandbox.faults.active()]

    def _details(self, kind: str, request: pb.InterruptRequest) -> dict[str, Any]:
        if request.sns and kind == "status-check-failed":
            raise InvalidInput("a failed status check sends no event", field="sns")
        if request.state and kind != "state-change":
            raise InvalidInput("only a state change has one", field="state")
        if not request.HasField("starts_in"):
            return {"state": request.state} if request.state else {}
        if kind != "scheduled-change":
            raise InvalidInput("only a scheduled change has one", field="startsIn")
        if not 0 <= request.starts_in.seconds <= _LONGEST_NOTICE.total_seconds():
            raise InvalidInput("must be from now to a year", field="startsIn")
        return {"start": self._clock.now() + request.starts_in.ToTimedelta()}

    def _targets(self, target: str) -> list[Ec2Instance]:
        found = [
            instance
            for instance in self._sandbox.instances()
            if instance.state != "terminated"
            and target
            in (instance.id, instance.provider_id, instance.private_dns_name, instance.tags.get(NAME))
        ]
        if not target:
            found = self._sandbox.instances("running")[-1:]
        if not found:
            what = f"living instance {target[:80]!r}" if target else "running instance"
            raise NotFound(f"the sandbox has no {what}; see `tenon sandbox status`")
        return found


def spelled(enum: Any, number: int) -> str:
    """FAULT_KIND_LOST_REPLY is `lost-reply`, as the sandbox and the command line spell it."""
    if not number or number not in enum.values():
        raise InvalidInput(f"must be one of {', '.join(enum.keys()[1:])}", field="kind")
    return str(enum.Name(number)).partition("_KIND_")[2].lower().replace("_", "-")


def numbered(enum: Any, kind: str) -> Any:
    return next(number for number in enum.values()[1:] if spelled(enum, number) == kind)


def _fault_from(message: pb.Fault) -> Fault:
    kind = spelled(pb.FaultKind, message.kind)
    given: dict[str, Any] = {field.name: value for field, value in message.ListFields()}
    given["kind"] = kind
    if surplus := sorted(given.keys() - {field.name for field in fields(KINDS[kind])}):
        raise InvalidInput(f"a fault of kind {kind} takes no {surplus[0].replace('_', ' ')}")
    if kind in ("lag", "slow-fleets") and "seconds" not in given:
        raise InvalidInput(f"a fault of kind {kind} needs its seconds")
    try:
        return KINDS[kind](**given)
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _fault_message(fault: Fault) -> pb.Fault:
    values = {name: value for name, value in asdict(fault).items() if value != ""}
    return pb.Fault(**values | {"kind": numbered(pb.FaultKind, fault.kind)})


def _instance_message(instance: Ec2Instance) -> pb.SandboxInstance:
    return pb.SandboxInstance(
        provider_id=instance.provider_id,
        name=instance.tags.get(NAME, ""),
        instance_type=instance.instance_type,
        capacity_type=instance.capacity_type,
        state=instance.state,
        image_id=instance.image_id,
        enclaves=instance.enclaves,
        nested_virtualization=instance.nested_virtualization,
    )
