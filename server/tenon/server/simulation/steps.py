"""The disruption controller's questions about the live cluster, which a worker answers."""

import pickle
import threading
from collections.abc import Callable
from typing import TypeVar

from tenon.model.scheduling import SchedulingPolicy
from tenon.scheduler.problem import PoolOffer
from tenon.scheduler.reading.occupancy import Occupancy
from tenon.server.simulation.messages import Job
from tenon.server.simulation.workers import Workers

T = TypeVar("T")


class StepPlanning:
    """One question at a time, in a slot of its own, so that it and the callers never turn each other away."""

    def __init__(self, workers: Workers, policy: SchedulingPolicy) -> None:
        self._workers, self._policy, self._lock = workers, policy, threading.Lock()

    def __call__(self, question: Callable[[Occupancy], T], offers: list[PoolOffer]) -> T:
        with self._lock:
            answer: T = pickle.loads(
                self._workers.run(
                    Job.PLAN_STEPS, pickle.dumps((question, self._policy)), lambda *_: (offers, [])
                )
            )
            return answer
