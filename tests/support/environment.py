"""The environment of the tests, and of the processes that they start."""

import os
import sys


def isolate():
    """Keeps boto3 away from real credentials and the EC2 metadata address."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "TENON_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        # A client that was given no sandbox by mistake finds a closed loopback port, not AWS.
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
    )


def cache_bytecode(folder):
    """Where Python may not write bytecode beside the sources, as in many images, it goes in `folder`.

    Without any, each of the many processes that the tests start compiles all that it imports.
    """
    if sys.dont_write_bytecode:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = str(folder)
        sys.dont_write_bytecode = False
