"""What a check finds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from tenon.model.errors import AccessDenied, TenonError, Unavailable
from tenon.provider.aws.denials import Denial
from tenon.provider.aws.impatience import NoAnswer

_MEND = "mend what this names, and run the check again"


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


def denied(error: AccessDenied, circumstance: str = "") -> Finding:
    """The finding for an error that may be a denial by AWS. `circumstance` follows the action's name."""
    if "awsMessage" not in error.details:
        return fail(str(error), _MEND)
    action, words = error.details["awsAction"], error.details["awsMessage"]
    denial = Denial.from_message(words)
    usual = f"allow {denial.action or action} for this identity as cloudformation/tenon.yaml does"
    if not denial.policy:
        usual += ", and in any SCP or boundary"
    said = f"; AWS said: {words}" if words else ""
    return fail(f"AWS denied {action}{circumstance}{said}", denial.advice or usual)


def guarded(check: Iterable[Finding]) -> Iterator[Finding]:
    """An error ends its own check, and no other."""
    try:
        yield from check
    except NoAnswer as error:
        yield skip(
            f"this is unchecked, since {error}", "a class with spec.instanceProfile needs no route to IAM"
        )
    except Unavailable as error:
        yield Finding(Verdict.DOWN, str(error), "check the route to it (VPC endpoints, proxy), and try again")
    except AccessDenied as error:
        yield denied(error)
    except TenonError as error:
        yield fail(str(error), _MEND)
