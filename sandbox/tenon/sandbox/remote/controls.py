"""The sandbox's controls over HTTP: POST /_sandbox/NAME, with the arguments as a JSON object."""

from collections.abc import Callable
from typing import Any

import orjson
from pydantic import ValidationError, validate_call

from tenon.sandbox.aws import Sandbox
from tenon.sandbox.wire.messages import Request, Response

PREFIX = "/_sandbox/"
_JSON = "application/json"


class Controls:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        controls: dict[str, Callable[..., Any]] = {
            "faults/inject": sandbox.faults.inject,
            "faults/active": sandbox.faults.active,
            "faults/clear": sandbox.faults.clear,
            "calls/counts": sandbox.calls.counts,
            "calls/recent": sandbox.calls.recent,
            "calls/permissions": sandbox.calls.permissions,
            "calls/reset": sandbox.calls.reset,
            "instances": sandbox.instances,
            "interrupt": sandbox.interrupt,
            "interrupt-many": sandbox.interrupt_many,
            "recover": sandbox.recover,
            "shift-zone": sandbox.shift_zone,
            "end-shifts": sandbox.end_shifts,
            "enqueue": sandbox.enqueue,
            "queue-depth": sandbox.queue_depth,
            "release-images": sandbox.release_images,
        }
        self._controls = {PREFIX + name: validate_call(control) for name, control in controls.items()}

    def respond(self, request: Request) -> Response:
        """Answers a control request, and passes any other on as an AWS call."""
        if not request.path.startswith(PREFIX):
            return self._sandbox.layer.respond(request)
        control = self._controls.get(request.path)
        if control is None:
            return _reply(404, {"error": f"the controls are {', '.join(self._controls)}"})
        # A web page may post a form to loopback, but not JSON.
        if request.method != "POST" or request.headers.get("content-type") != _JSON:
            return _reply(400, {"error": f"a control takes a POST of {_JSON}"})
        try:
            return _reply(200, control(**orjson.loads(request.body or b"{}")))
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()
            )
            return _reply(400, {"error": "; ".join(problems)})
        except (TypeError, ValueError) as error:
            return _reply(400, {"error": str(error)})


def _reply(status: int, content: object) -> Response:
    # Sets and named tuples are all that orjson cannot write by itself here.
    return Response(status, {"Content-Type": _JSON}, orjson.dumps(content, default=list))
