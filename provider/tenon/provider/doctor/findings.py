"""What a check finds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from tenon.model.errors import AccessDenied, TenonError, Unavailable


class Verdict(StrEnum):
    OK = "ok"
    # The check does not apply, or cannot tell.
    SKIP = "skip"
    WARN = "warn"
    FAIL = "FAIL"
    # The check got no answer, or none for these credentials.
    DOWN = "DOWN"


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Verdict
    text: str
    remedy: str = ""


def ok(text: str) -> Finding:
    return Finding(Verdict.OK, text)


def skip(text: str, remedy: str = "") -> Finding:
    return Finding(Verdict.SKIP, text, remedy)


def warn(text: str, remedy: str) -> Finding:
    return Finding(Verdict.WARN, text, remedy)


def fail(text: str, remedy: str) -> Finding:
    return Finding(Verdict.FAIL, text, remedy)


def allow(action: str) -> str:
    return f"allow {action} for this identity as cloudformation/tenon.yaml does, and in any SCP or boundary"


def denied_action(error: TenonError) -> str:
    """The action that AWS denied, if that is what the error says."""
    return error.details.get("awsAction", "") if isinstance(error, AccessDenied) else ""


def guarded(check: Iterable[Finding]) -> Iterator[Finding]:
    """An error ends its own check, and no other."""
    try:
        yield from check
    except Unavailable as error:
        yield Finding(Verdict.DOWN, str(error), "check the route to it (VPC endpoints, proxy), and try again")
    except TenonError as error:
        if action := denied_action(error):
            yield fail(f"AWS denied {action}", allow(action))
        else:
            yield fail(str(error), "mend what this names, and run the check again")
