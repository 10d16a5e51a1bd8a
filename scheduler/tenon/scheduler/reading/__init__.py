"""Kubernetes objects to the solver's problem, with what the API server and controllers would add."""

from tenon.scheduler.reading.rollouts import Rollout
from tenon.scheduler.reading.scenario import Question, Scenario, read_scenario

__all__ = ["Question", "Rollout", "Scenario", "read_scenario"]
