"""`make karpenter`, as a user at a terminal runs it."""

import os
import signal
import subprocess
from contextlib import suppress

from karpenter.try_out import PROGRAMS
from tests.support.programs import eventually, require
from tests.support.server import ROOT


def is_running(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


def test_the_printed_lines_work_and_ctrl_c_leaves_nothing(tmp_path):
    require("make", "kubectl", *PROGRAMS)
    (scratch := tmp_path / "scratch").mkdir()
    # What it depends on is here already.
    command = ["make", "-s", "-o", ".venv/.ready", "-o", "adapter", "karpenter"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with (out := tmp_path / "out").open("w") as stream:
        make = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=stream, start_new_session=True)
    try:
        eventually(lambda: make.poll() is not None or "Ctrl-C" in out.read_text(), "the lines", 240)
        *lines, watch = [line for line in out.read_text().splitlines() if line.startswith("  ")]
        script = "\n".join([*lines, watch.removesuffix(" --watch")])
        shell = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run(["sh", "-ec", script], env=shell, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "nodeclaim.karpenter.sh/default-" in done.stdout

        os.killpg(make.pid, signal.SIGINT)
        make.wait()
        eventually(lambda: not is_running(make.pid), "every process to end")
        assert list(scratch.iterdir()) == []
    finally:
        with suppress(ProcessLookupError):
            os.killpg(make.pid, signal.SIGKILL)
        make.wait()
