"""A Tenon server for tests: in this process on the sandbox, or as a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tenon.server.options.serve import ServeOptions
from tenon.server.rpc.status import error_from
from tenon.server.wiring import build_server
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub
from tests.support.manifests import as_text
from tests.support.programs import eventually

ROOT = Path(__file__).parents[2]
TENON = [sys.executable, "-m", "tenon.cli"]


def serve_options(**flat):
    """ServeOptions from option names, whichever group each is in."""

    def filled(group):
        values = {each.name: getattr(group, each.name) for each in fields(group)}
        nested = {name: filled(value) for name, value in values.items() if is_dataclass(value)}
        return replace(group, **nested, **{n: flat.pop(n) for n in values if n in flat and n not in nested})

    options = filled(ServeOptions())
    assert not flat, f"unknown options: {list(flat)}"
    return options


class Connection:
    def __init__(self, address):
        self.address = address
        self.channel = grpc.insecure_channel(address, options=[("grpc.max_reconnect_backoff_ms", 200)])
        self.provider = CloudProviderServiceStub(self.channel)

    def is_serving(self):
        try:
            reply = health_pb2_grpc.HealthStub(self.channel).Check(
                health_pb2.HealthCheckRequest(), timeout=10
            )
        except grpc.RpcError:
            return False
        return reply.status == reply.SERVING


@contextmanager
def running_server(*objects, clock=None, prepare=None, wait=True, **options):
    """Yield a Connection with `.app`, `.aws` (the sandbox) and `.file` (which holds `objects`).

    `prepare(app)` runs before the server starts. `options` are `tenon serve`'s, with underscores.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pools.yaml")
        file.write_text(as_text(*objects))
        defaults = {"sandbox": True, "listen": "127.0.0.1:0", "filename": (str(file),), "warm_worker": False}
        app = build_server(serve_options(**defaults | options), clock)
        if prepare:
            prepare(app)
        ready = threading.Event()
        thread = threading.Thread(target=app.run, args=[ready.set], daemon=True)
        thread.start()
        running = Connection(app.listener.address)
        running.app, running.aws, running.file = app, app.aws.sandbox, file
        try:
            if wait:
                eventually(
                    lambda: ready.is_set() or not thread.is_alive(), "the server to start", seconds=120
                )
                assert ready.is_set(), "the server failed to start"
            yield running
        finally:
            running.channel.close()
            app.stop()
            thread.join()
            if app.failure:
                app.listener.stop(0)


@contextmanager
def server_process(*arguments, environment=None, listen="127.0.0.1:0"):
    """Yield a Connection with `.process`, and `.output()` and `.log()` for what it has written so far."""
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                [*TENON, "serve", "--listen", listen, *map(str, arguments)],
                env=os.environ | {"TENON_WARM_WORKER": "false"} | (environment or {}),
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

        def address():
            assert process.poll() is None, f"the server exited with {process.returncode}: {err.read_text()}"
            lines = [
                line for line in err.read_text().splitlines(True) if '"serving"' in line and "\n" in line
            ]
            return lines and json.loads(lines[0])["address"]

        try:
            running = Connection(eventually(address, "the server to start", seconds=120))
            running.process, running.output, running.log = process, out.read_text, err.read_text
            with running.channel:
                yield running
        finally:
            process.kill()
            process.wait()


def tenon(*arguments, environment=None, input=None):
    """Run the command to its end. A value of None in `environment` unsets the variable."""
    merged = {k: v for k, v in (os.environ | (environment or {})).items() if v is not None}
    command = [*TENON, *map(str, arguments)]
    return subprocess.run(command, env=merged, cwd=ROOT, input=input, capture_output=True, text=True)


def refusal(call, request, **keywords):
    """The error that the call ends in, with its status code as `.status`."""
    with pytest.raises(grpc.RpcError) as caught:
        call(request, **keywords)
    error = error_from(caught.value)
    assert error is not None, f"not an error of Tenon's: {caught.value}"
    error.status = caught.value.code()
    return error
