"""`tenon interruptions`."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC
from typing import TYPE_CHECKING

import typer

from tenon.cli.output import OutputOptions, print_json, print_table, printable, warn
from tenon.model.errors import InvalidInput, NotFound
from tenon.server.options.base import option, with_options
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.v1 import cloud_provider_pb2 as pb

_SECONDS = 30
# With the widths that a watch uses, since it cannot see the rows to come.
_COLUMNS = {"KIND": 24, "ACTION": 7, "DEADLINE": 20, "POOL": 12, "TYPE": 14, "ZONE": 11, "ID": 0}


@dataclass(frozen=True)
class InterruptionsOptions:
    watch: bool = option(False, "Keep printing new ones, until interrupted.", "-w")
    ack: tuple[str, ...] = option((), "Acknowledge this one instead. Repeatable.", metavar="ID")


def register(cli: typer.Typer) -> None:
    cli.command("interruptions")(interruptions)


@with_options
def interruptions(asked: InterruptionsOptions, form: OutputOptions, remote: RemoteOptions) -> None:
    """Show a running server's interruptions that are not yet acknowledged."""
    from tenon.server.rpc.client import connected
    from tenon.v1 import cloud_provider_pb2 as pb
    from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub

    if asked.watch and asked.ack:
        raise InvalidInput("give --watch or --ack, not both")
    with connected(remote) as channel:
        provider = CloudProviderServiceStub(channel)
        reply = provider.GetInterruptions(pb.GetInterruptionsRequest(), timeout=_SECONDS)
        reasons = Counter(interruption.held_because for interruption in reply.held)
        warn([f"holding back {count} failed status checks: {why}" for why, count in reasons.items()])
        if asked.watch:
            _watch(provider.WatchInterruptions(pb.WatchInterruptionsRequest()), form)
        elif asked.ack:
            if unknown := set(asked.ack) - {interruption.id for interruption in reply.interruptions}:
                raise NotFound(f"{min(unknown)!r} is not the id of an unacknowledged interruption")
            provider.AckInterruptions(pb.AckInterruptionsRequest(ids=asked.ack), timeout=_SECONDS)
            print(*(f"{interruption} is acknowledged" for interruption in asked.ack), sep="\n")
        elif form.output == "json":
            print_json(reply)
        else:
            print_table(list(_COLUMNS), map(_row, (*reply.interruptions, *reply.held)))


def _watch(replies: Iterable["pb.WatchInterruptionsResponse"], form: OutputOptions) -> None:
    if form.output == "table":
        _print_line(_COLUMNS)
    for reply in replies:
        if form.output == "json":
            print_json(reply)
            sys.stdout.flush()
        else:
            for interruption in reply.interruptions:
                _print_line(_row(interruption))


def _print_line(cells: Iterable[str]) -> None:
    padded = zip(cells, _COLUMNS.values(), strict=True)
    print("  ".join((printable(cell) or "-").ljust(width) for cell, width in padded), flush=True)


def _row(interruption: "pb.Interruption") -> list[str]:
    from tenon.v1 import cloud_provider_pb2 as pb

    kind, action = (
        pb.InterruptionKind.Name(interruption.kind),
        pb.InterruptionAction.Name(interruption.action),
    )
    words = [name.split("_", 2)[2].lower().replace("_", "-") for name in (kind, action)]
    if interruption.held_because:
        words[1] = "held"
    deadline = (
        f"{interruption.deadline.ToDatetime(UTC):%Y-%m-%dT%H:%M:%SZ}"
        if interruption.HasField("deadline")
        else ""
    )
    return [
        *words,
        deadline,
        interruption.node_pool,
        interruption.instance_type,
        interruption.zone,
        interruption.id,
    ]
