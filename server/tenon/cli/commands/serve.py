"""`tenon serve`."""

import gc
import os
import signal
import sys
import threading

import typer

from tenon.cli.exits import exit_status
from tenon.server.options.base import with_options
from tenon.server.options.serve import ServeOptions


def register(cli: typer.Typer) -> None:
    cli.command()(serve)


@with_options
def serve(options: ServeOptions) -> None:
    """Serve gRPC until SIGTERM."""
    # As a container's first process, it would ignore a signal that has no handler yet.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    import structlog

    from tenon.cli.hints import hints
    from tenon.server.logs import log_for_server
    from tenon.server.rpc.binding import permitted_address
    from tenon.server.wiring import build_server

    log_for_server(options.operating)
    permitted_address(options.access)  # Told first, whatever else is amiss.
    server = build_server(options)
    for number in (signal.SIGTERM, signal.SIGINT):
        # The handler runs between two steps of the main thread, which may hold the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=server.stop).start())

    def on_ready() -> None:
        # Otherwise each full collection walks botocore's models, and stalls every call meanwhile.
        gc.freeze()
        if options.hints:
            print(hints(server.listener.address, server.manifests.current, options.access), flush=True)

    server.run(on_ready)
    if failure := server.failure:
        structlog.get_logger().error("exiting", reason=failure.reason, error=str(failure))
    # A call that outlived its grace period would otherwise hold the process until AWS answered it.
    sys.stdout.flush()
    os._exit(exit_status(failure) if failure else 0)
