"""A sandbox in a process of its own, for tests and benchmarks that kill or measure Tenon.

with sandbox_process() as aws:
    subprocess.Popen(["tenon", "serve", ...], env=os.environ | aws.environment)
    aws.faults.throttle(share=0.2)
"""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tenon.sandbox import seed
from tenon.sandbox.remote.client import RemoteSandbox

SANDBOX_AWS = (sys.executable, "-m", "tenon.cli", "sandbox", "aws", "--listen", "127.0.0.1:0")


class SandboxProcess(RemoteSandbox):
    def __init__(self, url, pid):
        super().__init__(url)
        self.pid = pid

    @property
    def environment(self):
        """All that a child Tenon needs to run against this sandbox, short of the queue."""
        return super().environment | {"TENON_CLUSTER_NAME": seed.CLUSTER}


@contextmanager
def sandbox_process(*, prices=None, kubeconfig=None):
    """Yield a `SandboxProcess`. `prices` is a CSV file. With `kubeconfig`, instances become Nodes there."""
    command = list(SANDBOX_AWS)
    if prices:
        command += ["--prices", str(Path(prices).resolve())]
    if kubeconfig:
        command += ["--register-nodes", "--kubeconfig", str(Path(kubeconfig).resolve())]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), "the sandbox did not start"
            yield SandboxProcess(url, process.pid)
        finally:
            process.kill()
