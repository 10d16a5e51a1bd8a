"""Logs, on standard error."""

import json
import logging
import sys
import threading
import traceback
from contextvars import ContextVar

import structlog
from structlog.typing import EventDict, WrappedLogger

from tenon.model.errors import TenonError
from tenon.server.options.operating import OperatingOptions

REQUEST_ID = ContextVar("request_id", default="")

# Other errors quote the value that caused them, which may be user data or a credential.
_QUOTE_NO_VALUES = (TenonError, AttributeError, ImportError, NameError, RuntimeError, TypeError)


def log_for_server(options: OperatingOptions) -> None:
    structlog.configure(
        processors=[
            _add_request_id,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.ExceptionRenderer(lambda info: frames_of(info[1])),
            structlog.processors.JSONRenderer() if options.log_format == "json" else _text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(options.log_level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # Never below warnings, whatever --log-level says: botocore's debug lines hold whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries(logging.WARNING)], force=True)
    logging.captureWarnings(True)
    threading.excepthook = lambda ended: structlog.get_logger().error(
        "a thread met a fault in Tenon", exc_info=ended.exc_value
    )


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger().bind(library=record.name)
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(record.getMessage(), exc_info=record.exc_info)


def frames_of(error: BaseException | None) -> str:
    """A traceback that is safe to log."""
    parts: list[str] = []
    while error is not None and len(parts) < 5:
        told = type(error).__name__ + (f": {error}" if isinstance(error, _QUOTE_NO_VALUES) else "")
        parts.append("".join(traceback.format_tb(error.__traceback__)) + told)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich led to\n".join(reversed(parts))


def log_for_command() -> None:
    """Warnings only, as plain lines."""
    structlog.configure(
        processors=[_notice],
        wrapper_class=structlog.make_filtering_bound_logger("warning"),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


def _notice(_logger: WrappedLogger, _level: str, entry: EventDict) -> str:
    return ": ".join(["notice", entry.pop("event"), *map(str, entry.values())])


def _text(_logger: WrappedLogger, _level: str, entry: EventDict) -> str:
    head = f"{entry.pop('timestamp')} {entry.pop('level'):7} {entry.pop('event')}"
    frames = entry.pop("exception", "")
    # As JSON, a caller's text can neither start a line of its own nor steer the terminal.
    fields = (f"{key}={json.dumps(value, default=str)}" for key, value in entry.items())
    return " ".join([head, *fields]) + (frames and f"\n{frames}")


def _add_request_id(_logger: WrappedLogger, _level: str, entry: EventDict) -> EventDict:
    return {**entry, "request_id": request_id} if (request_id := REQUEST_ID.get()) else entry
