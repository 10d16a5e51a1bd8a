"""The work queue, and the manager's stages."""

import threading

import pytest
from prometheus_client import REGISTRY

from tenon.model.errors import Unavailable
from tenon.runtime.manager import Manager, Stage
from tenon.runtime.queue import Backoff
from tests.support.programs import eventually


@pytest.fixture
def manager():
    manager = Manager()
    yield manager
    manager.stop(*Stage, seconds=0)


class Held:
    """Work that blocks until it is released."""

    def __init__(self):
        self.keys, self.released = [], threading.Event()

    def __call__(self, key=None):
        self.keys.append(key)
        self.released.wait()


def test_a_key_that_is_added_while_it_runs_runs_once_more_and_never_twice_at_once(manager):
    work = Held()
    queue = manager.queue("test", work, workers=4)
    manager.start(Stage.LEADER)
    queue.add("a")
    eventually(lambda: work.keys)
    for key in "aaab":
        queue.add(key)
    eventually(lambda: "b" in work.keys)
    assert work.keys == ["a", "b"]
    work.released.set()
    queue.wait_until_idle(60)
    assert work.keys == ["a", "b", "a"]


def test_a_waiting_key_keeps_its_time_unless_it_is_added_again(manager):
    ran = []
    queue = manager.queue("test", ran.append)
    for key in ("kept", "hurried", "discarded"):
        queue.add(key, after=3600)
    queue.add_if_absent("kept")
    queue.add("hurried")
    queue.add("discarded")
    queue.discard("discarded")
    manager.start(Stage.LEADER)
    queue.wait_until_idle(60)
    assert ran == ["hurried"]


def test_a_later_key_runs_while_another_blocks(manager):
    work = Held()
    queue = manager.queue("test", work, workers=2)
    manager.start(Stage.LEADER)
    queue.add("later", after=0.05)
    queue.add("blocking")
    assert eventually(lambda: "later" in work.keys)
    work.released.set()


def test_a_key_that_fails_is_counted_and_retried(manager):
    errors, done = [Unavailable("down"), KeyError("a bug")], threading.Event()

    def work(_):
        if errors:
            raise errors.pop()
        done.set()

    manager.queue("failing", work, backoff=Backoff(0.001)).add("a")
    manager.start(Stage.LEADER)
    assert done.wait(60)
    assert REGISTRY.get_sample_value("tenon_refresh_failures_total", {"job_name": "failing"}) == 2


def test_the_pause_after_a_failure_doubles_up_to_its_limit():
    assert [Backoff(1, 10).after(failures) for failures in (1, 2, 3, 4, 5, 10**6)] == [1, 2, 4, 8, 10, 10]


def test_work_and_finalizers_run_only_in_a_stage_that_has_started(manager):
    ran = []
    for stage in (Stage.REPLICA, Stage.LEADER):
        manager.every("test", 3600, lambda name=stage.name: ran.append(name), at_once=True, stage=stage)
        manager.on_stop("test", lambda name=stage.name: ran.append(f"{name} stopped"), stage=stage)
    manager.start(Stage.REPLICA)
    eventually(lambda: ran)
    assert manager.stop(*Stage, seconds=60) == []
    assert ran == ["REPLICA", "REPLICA stopped"]


def test_stopping_names_the_unfinished_work_that_could_change_something(manager):
    writing, reading = Held(), Held()
    queue = manager.queue("writing", writing)
    manager.loop("reading", reading, read_only=True)
    queue.add("first")
    queue.add("second")
    manager.start(Stage.LEADER)
    eventually(lambda: writing.keys and reading.keys)
    assert manager.stop(Stage.LEADER, seconds=0.05) == ["writing"]
    writing.released.set()
    assert manager.stop(Stage.LEADER, seconds=60) == []
    assert writing.keys == ["first"]
    reading.released.set()
