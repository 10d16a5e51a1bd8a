"""A Deployment that is given with another pod template than the live one, at three moments."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object
from tenon.scheduler.reading.pods import Member
from tenon.scheduler.reading.revisions import TEMPLATE_HASH
from tenon.scheduler.reading.workloads import Workloads

_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


@dataclass(frozen=True, slots=True)
class Rollout:
    deployment: str
    replicas: int
    max_surge: int
    max_unavailable: int


class Change(NamedTuple):
    """How one moment's pods differ from those that exist."""

    added: list[Member]
    removed: list[Member]


class Moments(NamedTuple):
    # Every new pod beside every old one, as when the old ones are slow to exit.
    overlap: Change
    peak: Change
    end: Change


def roll_out(deployment: Object, workloads: Workloads) -> tuple[Rollout, Moments]:
    replicas, revision = workloads.wanted(deployment), workloads.labels(deployment)[TEMPLATE_HASH]
    members = workloads.members(deployment)
    # The controller takes away pods that have no node first.
    old = sorted(
        (pod for pod in members if pod.template.labels.get(TEMPLATE_HASH) != revision),
        key=lambda pod: (not pod.node, pod.key),
    )
    updated = len(members) - len(old)
    end = Change(workloads.make(deployment, replicas - updated), old)
    strategy = deployment.spec.child("strategy")
    if strategy.choice("type", ("RollingUpdate", "Recreate"), "RollingUpdate") == "Recreate":
        return Rollout(deployment.key, replicas, 0, replicas), Moments(end, end, end)
    pace = strategy.child("rollingUpdate")
    surge = -(-_hundredths(pace, "maxSurge", replicas) // 100)
    unavailable = min(replicas, _hundredths(pace, "maxUnavailable", replicas) // 100 or int(not surge))
    kept = min(len(old), max(0, replicas - unavailable - updated))
    peak = Change(end.added[: max(0, replicas + surge - kept - updated)], old[kept:])
    return Rollout(deployment.key, replicas, surge, unavailable), Moments(Change(end.added, []), peak, end)


def _hundredths(pace: Fields, key: str, replicas: int) -> int:
    """A number of pods, or a percentage of the replicas, in hundredths of a pod."""
    percentage = _PERCENTAGE.fullmatch(pace.text(key, "25%"))
    return int(percentage[1]) * replicas if percentage else pace.integer(key) * 100
