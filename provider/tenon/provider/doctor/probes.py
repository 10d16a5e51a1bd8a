"""Asking AWS whether an action is allowed, without its taking effect."""

from collections.abc import Callable, Collection

from tenon.model.errors import AccessDenied, AwsRefused
from tenon.provider.aws.errors import calling

DRY_RUN_PASSED = ("DryRunOperation",)


def denial_of(
    action: str, call: Callable[[], object], passed: Collection[str] = DRY_RUN_PASSED
) -> AccessDenied | None:
    """None if the action is allowed. `passed` are the errors that come only after authorization.

    Any other refusal is raised.
    """
    try:
        with calling(action):
            call()
    except AccessDenied as error:
        return error
    except AwsRefused as error:
        if error.code not in passed:
            raise
    return None
