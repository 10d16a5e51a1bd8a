"""The exit statuses of errors."""

from tenon.model import errors

BAD_INPUT, UNREACHABLE = 2, 3
# Python's own status for these two is 1, which stands for unschedulable pods.
FAULT, OUTPUT_CLOSED = 70, 141
_USERS_TO_MEND = (
    errors.InvalidInput,
    errors.NotFound,
    errors.NameUsed,
    errors.NodeClassNotReady,
    errors.NotConfigured,
    errors.Forbidden,
)


def exit_status(error: errors.TenonError) -> int:
    return BAD_INPUT if isinstance(error, _USERS_TO_MEND) else UNREACHABLE
