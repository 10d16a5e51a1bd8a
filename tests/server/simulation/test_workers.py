import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tenon.model import deadlines
from tenon.model.errors import Cancelled, LimitExceeded, TenonError, Unavailable
from tenon.server.simulation.messages import Job
from tenon.server.simulation.workers import Workers
from tenon.v1 import scheduler_pb2 as pb
from tests.scheduler.reading.objects import as_yaml, node, pod

REQUEST = pb.SimulateRequest(manifests=as_yaml(node(), pod())).SerializeToString()

pytestmark = pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")


def children():
    """Those that this thread has started."""
    return set(map(int, Path("/proc/thread-self/children").read_text().split()))


@pytest.fixture
def start():
    """Starts `Workers`, and returns them with the id of their warm process."""
    before, started = children(), []

    def started_with(**options):
        started.append(workers := Workers(1, None, **options))
        workers.warm()
        [pid] = children() - before
        return workers, pid

    yield started_with
    started[0].close()
    assert children() == before


def has_left():
    raise Cancelled("left")


def placed(workers, resolve):
    return [
        each.node
        for each in pb.SimulateResponse.FromString(workers.run(Job.SIMULATE, REQUEST, resolve)).placements
    ]


def test_a_worker_does_not_load_the_provider():
    check = "import sys, tenon.server.simulation.worker; sys.exit('tenon.provider' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_worker_is_kept_after_an_error_and_killed_once_its_call_is_unwanted(start):
    answers = [Unavailable("AWS is down")]

    def resolve(need):
        if answers:
            raise answers.pop()
        return [], []

    workers, pid = start()
    with pytest.raises(Unavailable, match="AWS is down"):
        placed(workers, resolve)
    assert placed(workers, resolve) == ["n1"]
    assert pid in children()
    with pytest.raises(Cancelled), deadlines.enforced_by(has_left):
        workers.run(Job.SIMULATE, REQUEST, resolve)
    assert pid not in children()


def test_a_worker_that_dies_fails_its_call_and_is_replaced(start):
    def resolve(need):
        if pid in children():
            os.kill(pid, signal.SIGKILL)
        return [], []

    workers, pid = start()
    with pytest.raises(TenonError) as caught:
        placed(workers, resolve)
    assert caught.value.reason == "WORKER_LOST"
    assert placed(workers, resolve) == ["n1"]


def test_a_simulation_that_passes_the_memory_cap_is_ended_and_the_next_runs(start):
    workers, pid = start(most_bytes=150 << 20)
    many = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "many"}}
    many["spec"] = {"replicas": 500_000, "template": {"spec": pod()["spec"]}}
    with pytest.raises(LimitExceeded, match=r"150 MiB together.*--simulation-memory-mib"):
        workers.run(
            Job.SIMULATE, pb.SimulateRequest(manifests=as_yaml(many)).SerializeToString(), lambda *_: ([], [])
        )
    assert pid not in children()
    assert placed(workers, lambda *_: ([], [])) == ["n1"]
