"""Puts on each new Node the promised labels that user data could not carry, and its pool's annotations."""

import math
from collections.abc import Callable, Mapping
from http import HTTPStatus

import structlog

from tenon.kube.client import KubeClient, KubeRefused
from tenon.kube.nodes import NODES, Node
from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.model.instances import Instance
from tenon.model.manifests import Manifests

log = structlog.get_logger()

# Written in the same patch as the labels. A Node that has it is the user's to change.
LABELLED = "tenon.sh/labelled"

_PAUSE_AFTER_FAILURE = 5


class Labeller:
    def __init__(self, kube: KubeClient, manifests: Callable[[], Manifests], clock: Clock) -> None:
        self._kube, self._manifests, self._clock = kube, manifests, clock
        # By uid: when a Node may be patched again. Never, if the watch has only yet to show its patch.
        self._not_before: dict[str, float] = {}

    def label(self, unlabelled: list[tuple[Node, Instance]]) -> None:
        due = {node.uid: (node, instance) for node, instance in unlabelled}
        self._not_before = {uid: self._not_before.get(uid, -math.inf) for uid in due}
        failure = None
        for uid, (node, instance) in due.items():
            if self._not_before[uid] <= self._clock.monotonic():
                try:
                    self._patch(node, instance)
                    self._not_before[uid] = math.inf
                except TenonError as error:
                    # One Node that is refused must not hold up the others.
                    self._not_before[uid] = self._clock.monotonic() + _PAUSE_AFTER_FAILURE
                    if not (isinstance(error, KubeRefused) and error.status == HTTPStatus.NOT_FOUND):
                        failure = error
        if failure:
            raise failure

    def _patch(self, node: Node, instance: Instance) -> None:
        pool = self._manifests().pools.get(instance.node_pool)
        metadata = {
            # The patch fails if the name has passed to another Node.
            "uid": node.uid,
            "labels": _missing(instance.labels, node.labels),
            "annotations": _missing(pool.annotations if pool else {}, node.annotations) | {LABELLED: "true"},
        }
        self._kube.call("PATCH", f"{NODES}/{node.name}", {"metadata": metadata})
        if differing := sorted(k for k, v in instance.labels.items() if node.labels.get(k, v) != v):
            log.warning("a Node has other label values than were promised", node=node.name, labels=differing)


def _missing(wanted: Mapping[str, str], present: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in wanted.items() if key not in present}
