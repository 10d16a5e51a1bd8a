"""`tenon sandbox`: make the embedded AWS misbehave, look inside it, or run it alone."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tenon.cli.output import OutputOptions, print_json, print_table, warn
from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, Unavailable
from tenon.server.options.base import option, with_options
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.v1 import sandbox_pb2 as pb

FaultKind = Literal[
    "no-capacity",
    "throttle",
    "lost-reply",
    "hang",
    "outage",
    "denied",
    "error",
    "lag",
    "rate-limit",
    "slow-fleets",
    "duplicates",
    "never-registers",
    "never-ready",
    "dies-at-launch",
    "scarce-spot",
]
InterruptionKind = Literal[
    "spot-interruption",
    "rebalance-recommendation",
    "scheduled-change",
    "state-change",
    "status-check-failed",
    "reservation-ending",
]
Target = Annotated[
    str, typer.Argument(help="A provider id, instance id, Node or launch name. Default: the newest instance.")
]

_SECONDS = 60
_LARGEST = 2**32 - 1


@dataclass(frozen=True)
class SandboxAddressOptions:
    remote: RemoteOptions = field(default_factory=RemoteOptions)
    sandbox_url: str = option("", "Control a `tenon sandbox aws` instead of a server's own.", metavar="URL")


@dataclass(frozen=True)
class FaultOptions:
    action: str | None = option(None, "The calls to strike, such as 'ec2:Create*'. Default: all.")
    share: float | None = option(None, "The share of calls or messages to strike. Default: 1.")
    count: int | None = option(None, "End after striking this many calls.", min=1, max=_LARGEST)
    code: str | None = option(None, "The AWS error code, for error, no-capacity and dies-at-launch.")
    message: str | None = option(None, "What AWS says, for denied, error and no-capacity.")
    instance_type: str | None = option(
        None, "For no-capacity and scarce-spot, such as 'm7g.*'. Default: all."
    )
    zone: str | None = option(None, "For the same. Default: all.")
    capacity_type: str | None = option(None, "For no-capacity: spot or on-demand. Default: both.")
    remaining: int | None = option(None, "For no-capacity: launches to allow first.", min=0, max=_LARGEST)
    seconds: float | None = option(None, "For lag and slow-fleets: how long.")
    burst: int | None = option(
        None, "For rate-limit: the bucket's size. Default: EC2's.", min=1, max=_LARGEST
    )
    per_second: float | None = option(None, "For rate-limit: its refill. Default: EC2's.")


@dataclass(frozen=True)
class EventOptions:
    starts_in: int | None = option(
        None, "When a scheduled change begins. Default: a week.", min=0, max=_LARGEST, metavar="SECONDS"
    )
    state: str = option(
        "", "Of a state change: stopping, stopped, shutting-down or terminated (the default)."
    )
    sns: bool = option(False, "Wrap the event as SNS does.")


@dataclass(frozen=True)
class ReservationOptions:
    zone: str = option("us-east-1a", "Where the capacity is.")
    count: int = option(1, "How many instances it holds.", min=1, max=1000)
    kind: Literal["targeted", "open", "capacity-block", "interruptible"] = option(
        "targeted", "Of what kind it is."
    )
    ends_in: int | None = option(
        None, "When it ends. Default: never.", min=0, max=_LARGEST, metavar="SECONDS"
    )
    tag: tuple[str, ...] = option((), "A tag to select it by. Repeatable.", metavar="KEY=VALUE")


@dataclass(frozen=True)
class ShiftOptions:
    expires_in: int | None = option(
        None, "Default: never, as with AWS's own autoshift.", min=1, max=_LARGEST, metavar="SECONDS"
    )


@dataclass(frozen=True)
class ProcessOptions:
    listen: str = option("127.0.0.1:4566", "On loopback. Port 0 takes a free one.", metavar="HOST:PORT")
    prices: str = option("", "On-demand prices for the Pricing API and spot history.", metavar="CSV")
    register_nodes: bool = option(False, "Make a Ready Node for each instance.")
    kubeconfig: str = option("", "The cluster for those Nodes, on loopback.", metavar="PATH")


def register(cli: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Make the embedded AWS misbehave, and look inside it.")
    for command in (
        status,
        inject,
        clear,
        interrupt,
        recover,
        reserve,
        cancel_reservation,
        shift,
        end_shift,
        release_images,
        aws,
    ):
        group.command()(command)
    cli.add_typer(group, name="sandbox")


@with_options
def status(form: OutputOptions, where: SandboxAddressOptions) -> None:
    """Show the faults in force, the true instances, the queue and the calls so far."""
    from tenon.v1 import sandbox_pb2 as pb

    state = _ask(where, "GetState", pb.GetStateRequest())
    if form.output == "json":
        print_json(state)
        return
    _print_faults(state.faults)
    print(f"\nQueue: {state.messages_waiting} waiting, {state.messages_in_flight} in flight.\n")
    rows = (
        (i.provider_id, i.name, i.instance_type, i.capacity_type, i.state, _options(i))
        for i in state.instances
    )
    print_table(("PROVIDER-ID", "NAME", "TYPE", "CAPACITY", "STATE", "OPTIONS"), rows)
    print()
    print_table(("ACTION", "CALLS"), ((name, str(n)) for name, n in sorted(state.calls.items())), ["CALLS"])


@with_options
def inject(
    kind: Annotated[FaultKind, typer.Argument()], options: FaultOptions, where: SandboxAddressOptions
) -> None:
    """Put a fault in force."""
    from tenon.server.services.sandbox import numbered
    from tenon.v1 import sandbox_pb2 as pb

    fault = pb.Fault(kind=numbered(pb.FaultKind, kind), **asdict(options))
    _print_faults(_ask(where, "InjectFault", pb.InjectFaultRequest(fault=fault)).faults)


@with_options
def clear(where: SandboxAddressOptions, kind: Annotated[FaultKind | None, typer.Argument()] = None) -> None:
    """End the faults of one kind, or all of them."""
    from tenon.server.services.sandbox import numbered
    from tenon.v1 import sandbox_pb2 as pb

    request = pb.ClearFaultsRequest(kind=numbered(pb.FaultKind, kind) if kind else pb.FAULT_KIND_UNSPECIFIED)
    _print_faults(_ask(where, "ClearFaults", request).faults)


@with_options
def interrupt(
    kind: Annotated[InterruptionKind, typer.Argument()],
    event: EventOptions,
    where: SandboxAddressOptions,
    target: Target = "",
) -> None:
    """Send the event that AWS would, or fail an instance's status checks."""
    from tenon.server.services.sandbox import numbered
    from tenon.v1 import cloud_provider_pb2
    from tenon.v1 import sandbox_pb2 as pb

    number = numbered(cloud_provider_pb2.InterruptionKind, kind)
    request = pb.InterruptRequest(kind=number, target=target, state=event.state, sns=event.sns)
    if event.starts_in is not None:
        request.starts_in.FromSeconds(event.starts_in)
    reply = _ask(where, "Interrupt", request)
    warn(reply.warnings)
    for provider_id in reply.provider_ids:
        print(f"{kind} {'set' if kind == 'status-check-failed' else 'queued'} for {provider_id}")


@with_options
def recover(where: SandboxAddressOptions, target: Target = "") -> None:
    """Make an instance pass its status checks, and cancel its scheduled events."""
    from tenon.v1 import sandbox_pb2 as pb

    for provider_id in _ask(where, "Recover", pb.RecoverRequest(target=target)).provider_ids:
        print(f"{provider_id} passes its checks, and has no event ahead")


@with_options
def reserve(
    instance_type: Annotated[str, typer.Argument()], options: ReservationOptions, where: SandboxAddressOptions
) -> None:
    """Make a capacity reservation, and print its id."""
    from tenon.v1 import sandbox_pb2 as pb

    tags = {key: value for key, _, value in (text.partition("=") for text in options.tag)}
    request = pb.ReserveRequest(
        instance_type=instance_type, zone=options.zone, count=options.count, kind=options.kind, tags=tags
    )
    if options.ends_in is not None:
        request.ends_in.FromSeconds(options.ends_in)
    print(_ask(where, "Reserve", request).id)


@with_options
def cancel_reservation(
    reservation_id: Annotated[str, typer.Argument(metavar="ID")], where: SandboxAddressOptions
) -> None:
    """Cancel a capacity reservation."""
    from tenon.v1 import sandbox_pb2 as pb

    _ask(where, "CancelReservation", pb.CancelReservationRequest(id=reservation_id))
    print(f"{reservation_id} is cancelled.")


@with_options
def shift(
    zone: Annotated[str, typer.Argument(help="Its name or id.")],
    options: ShiftOptions,
    where: SandboxAddressOptions,
) -> None:
    """Start a zonal shift away from a zone."""
    from tenon.v1 import sandbox_pb2 as pb

    request = pb.ShiftZoneRequest(zone=zone)
    if options.expires_in:
        request.expires_in.FromSeconds(options.expires_in)
    _ask(where, "ShiftZone", request)
    print(f"The cluster is shifted away from {zone}.")


@with_options
def end_shift(where: SandboxAddressOptions) -> None:
    """End every zonal shift."""
    from tenon.v1 import sandbox_pb2 as pb

    _ask(where, "EndShifts", pb.EndShiftsRequest())
    print("No zone is shifted.")


@with_options
def release_images(where: SandboxAddressOptions) -> None:
    """Publish new node images, so that instances of `latest` aliases drift."""
    from tenon.v1 import sandbox_pb2 as pb

    _ask(where, "ReleaseImages", pb.ReleaseImagesRequest())
    print("New images are out, so instances of `latest` aliases drift.")


@with_options
def aws(options: ProcessOptions) -> None:
    """Run the sandbox alone until SIGTERM, and print its URL, for use as AWS_ENDPOINT_URL."""
    from tenon.provider import parse_prices
    from tenon.sandbox.remote.process import serve
    from tenon.server.inputs.files import read_file
    from tenon.server.sandbox import connect_nodes, open_sandbox

    if options.register_nodes != bool(options.kubeconfig):
        raise InvalidInput("--register-nodes and --kubeconfig need each other")
    prices = parse_prices(read_file(options.prices), options.prices) if options.prices else None
    nodes = connect_nodes(options.kubeconfig) if options.kubeconfig else None
    try:
        serve(open_sandbox(prices, Clock()), options.listen, nodes)
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _ask(where: SandboxAddressOptions, method: str, request: object) -> Any:
    if where.sandbox_url:
        return _ask_process(where.sandbox_url, method, request)
    import grpc

    from tenon.server.rpc.client import connected
    from tenon.v1.sandbox_pb2_grpc import SandboxServiceStub

    with connected(where.remote) as channel:
        try:
            return getattr(SandboxServiceStub(channel), method)(request, timeout=_SECONDS)
        except grpc.RpcError as failure:
            if failure.code() == grpc.StatusCode.UNIMPLEMENTED:
                problem = "the server runs without --sandbox; for a `tenon sandbox aws`, give --sandbox-url"
                raise InvalidInput(problem) from None
            raise


def _ask_process(url: str, method: str, request: object) -> Any:
    from tenon.sandbox.remote.client import RemoteSandbox
    from tenon.server.services.sandbox import SandboxService

    try:
        return getattr(SandboxService(RemoteSandbox(url), Clock()), method)(request, None)
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    except ConnectionError as error:
        raise Unavailable(f"{error}; start one with `tenon sandbox aws`") from None


def _print_faults(faults: Iterable["pb.Fault"]) -> None:
    from tenon.server.services.sandbox import spelled
    from tenon.v1 import sandbox_pb2 as pb

    def settings(fault: pb.Fault) -> str:
        return " ".join(f"{key.name.replace('_', '-')}={value}" for key, value in fault.ListFields()[1:])

    if rows := [(spelled(pb.FaultKind, fault.kind), settings(fault)) for fault in faults]:
        print_table(("FAULT", "SETTINGS"), rows)
    else:
        print("No fault is in force.")


def _options(instance: "pb.SandboxInstance") -> str:
    options = {"enclaves": instance.enclaves, "nested-virtualization": instance.nested_virtualization}
    return ",".join(name for name, on in options.items() if on)
