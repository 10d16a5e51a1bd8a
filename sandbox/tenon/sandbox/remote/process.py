"""Serves a sandbox until the process is told to stop."""

import signal
from contextlib import ExitStack, suppress

from tenon.sandbox.aws import Sandbox
from tenon.sandbox.nodes.api import NodeApi
from tenon.sandbox.remote.controls import Controls
from tenon.sandbox.remote.listener import HttpListener


def serve(sandbox: Sandbox, address: str, nodes: NodeApi | None) -> None:
    """Prints the URL once it answers. Raises ValueError for an unusable address."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(sandbox.close)
        try:
            listener = stack.enter_context(HttpListener(address, Controls(sandbox).respond))
        except OSError as error:
            raise ValueError(f"cannot listen on {address}: {error.strerror}") from error
        if nodes:
            sandbox.register_nodes(nodes)
        print(listener.url, flush=True)
        listener.serve_forever()
