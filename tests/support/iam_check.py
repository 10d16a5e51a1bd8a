"""A pytest plugin: any test in which Tenon needs an AWS action that the IAM policy lacks fails.

Every sandbox, in whichever process, appends the actions to the file that an environment variable names. Each
pytest process has a file of its own, so the check holds under xdist and blames the right test.
"""

import os
import tempfile
from pathlib import Path

import pytest

from tenon.sandbox.calls import PERMISSIONS_FILE
from tests.support.iam_policy import granted_actions

_RECORD = pytest.StashKey()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="permissions-")
    path = Path(folder.name, "actions")
    path.touch()
    os.environ[PERMISSIONS_FILE] = str(path)
    config.stash[_RECORD] = path.open()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(config.stash[_RECORD].close)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    result = yield
    if lacking := sorted(set(item.config.stash[_RECORD].read().split()) - granted_actions()):
        pytest.fail(
            f"cloudformation/tenon.yaml does not allow {', '.join(lacking)}. If the test made the call only "
            "to set its scene, use a client from the sandbox's own session.",
            pytrace=False,
        )
    return result
