"""How `tenon instances replace` asks for a roll, and follows it."""

import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from tenon.cli.output import printable
from tenon.model.clock import Clock
from tenon.model.errors import Unavailable
from tenon.model.instances import MOST_INSTANCES
from tenon.server.options.remote import RemoteOptions
from tenon.server.rpc.client import connected
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub

_CALL_SECONDS = 120
# The server takes a moment to see its own request on a Node.
_SHOW_SECONDS = 10


class Roll:
    def __init__(self, remote: RemoteOptions, clock: Clock, instances: Sequence[pb.Instance]) -> None:
        self._remote, self._clock = remote, clock
        # Nodes' names, by provider id.
        self._left = {instance.provider_id: instance.node_name for instance in instances}
        self._said: set[str] = set()

    def request(self, *, cancel: bool) -> None:
        ids = list(self._left)
        with connected(self._remote) as channel:
            for start in range(0, len(ids), MOST_INSTANCES):
                request = pb.ReplaceRequest(provider_ids=ids[start : start + MOST_INSTANCES], cancel=cancel)
                CloudProviderServiceStub(channel).Replace(request, timeout=_CALL_SECONDS)
        nodes = "1 node" if len(ids) == 1 else f"{len(ids)} nodes"
        self._say(
            f"{'No longer replacing' if cancel else 'Replacing'} {nodes}" if ids else "Nothing to replace"
        )

    def follow(self, seconds: int) -> None:
        began, console = self._clock.monotonic(), Console(stderr=True)
        columns = (TextColumn("Replacing"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(
            *columns, console=console, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
        ) as bar:
            task, total = bar.add_task("", total=len(self._left)), len(self._left)
            while self._left:
                waits = list(self._poll(self._clock.monotonic() > began + _SHOW_SECONDS))
                bar.update(task, completed=total - len(self._left))
                if self._left and self._clock.monotonic() >= began + seconds:
                    why = f" ({waits[0]})" if waits else ""
                    raise Unavailable(
                        f"{len(self._left)} of {total} were not replaced within {seconds} s{why}; "
                        "the server goes on, unless you repeat the command with --cancel"
                    )
                self._clock.sleep(max(1, total / 500) if self._left else 0)

    def _poll(self, must_show: bool) -> Iterator[str]:
        """Yield what each node that is left waits for."""
        try:
            # A channel of its own each time, so that a restarted server is found at once.
            with connected(self._remote) as channel:
                request = pb.ListRequest(check_holds=True)
                listed = CloudProviderServiceStub(channel).List(request, timeout=_CALL_SECONDS).instances
        except Unavailable as error:
            self._say(f"trying again: {error}")
            return
        found = {instance.provider_id: instance for instance in listed}
        for provider_id, name in list(self._left.items()):
            if not (instance := found.get(provider_id)):
                print(f"{self._left.pop(provider_id)} ({provider_id}) has been replaced", flush=True)
            elif instance.disruption or (instance.held_by and instance.replacement_requested):
                doing = instance.disruption.partition(": ")[2] or f"waiting, since {instance.held_by[0]}"
                self._say(f"{name}: {doing}")
                yield f"{name}: {doing}"
            elif must_show and instance.node_name and not instance.replacement_requested:
                why = instance.held_by[0] if instance.held_by else "the request was withdrawn"
                raise Unavailable(f"the roll has stopped, and {name} stays: {why}")

    def _say(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            print(printable(notice), file=sys.stderr, flush=True)
