"""`tenon serve`."""

import gc
import os
import signal
import sys
import threading

import typer

from tenon.cli.exits import exit_status
from tenon.model.errors import TenonError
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
    from tenon.server.app import App
    from tenon.server.logs import log_for_server
    from tenon.server.rpc.binding import permitted_address
    from tenon.server.serve import Server

    log_for_server(options.operating)
    permitted_address(options.access)  # Told first, whatever else is amiss.
    app = App(options)
    server = Server(app)
    for number in (signal.SIGTERM, signal.SIGINT):
        # The handler runs between two steps of the main thread, which may hold the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=app.stop).start())

    def on_ready() -> None:
        # Otherwise each full collection walks botocore's models, and stalls every call meanwhile.
        gc.freeze()
        if options.hints:
            print(hints(server.listener.address, app.manifests.current, options.access), flush=True)

    try:
        server.run(on_ready)
    except TenonError as error:
        if error is not app.failure:
            raise
        structlog.get_logger().error("exiting", reason=error.reason, error=str(error))
    # A call that outlived its grace period would otherwise hold the process until AWS answered it.
    sys.stdout.flush()
    os._exit(exit_status(app.failure) if app.failure else 0)
