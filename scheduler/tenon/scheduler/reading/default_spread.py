"""A cluster's default spread constraints, which kube-scheduler gives to a pod that states none."""

from collections import defaultdict
from collections.abc import Sequence

from tenon.model.frozen import Labels
from tenon.model.requirements import Requirement
from tenon.model.scheduling import DefaultConstraint
from tenon.scheduler.problem import PER_REPLICA_LABELS, Selector, Spread
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.revisions import TEMPLATE_HASH
from tenon.scheduler.reading.selectors import read_selector

_CONTROLLERS = ("ReplicaSet", "StatefulSet", "ReplicationController")
# kube-scheduler spreads the pods of these by default. A Deployment's and a Rollout's have a ReplicaSet.
SPREAD_KINDS = (*_CONTROLLERS, "Deployment", "Rollout")
_IN_NO_SELECTOR = (*PER_REPLICA_LABELS, "controller-revision-hash")


class DefaultSpread:
    """Such a constraint counts the pods that the pod's controller and all of its Services select."""

    def __init__(self, objects: Objects, constraints: Sequence[DefaultConstraint]) -> None:
        self._objects, self._constraints = objects, constraints
        self._services: dict[str, list[Labels]] = defaultdict(list)
        self._selectors: dict[tuple[str, str, str, Labels], Selector] = {}
        for (group, kind, _), service in objects.others.items() if constraints else ():
            if (group, kind) == ("", "Service"):
                self._services[service.namespace].append(service.spec.labels("selector"))

    def selector(self, owner: Object, own: Labels) -> Selector:
        """For a pod, or the pods of a workload. Empty if they get no constraint."""
        if not self._constraints or owner.kind == "DaemonSet":
            return ()
        kind, name = _controller_of(owner) if owner.kind == "Pod" else (owner.kind, owner.name)
        if (key := (owner.namespace, kind, name, own)) not in self._selectors:
            services = (found for found in self._services[owner.namespace] if found.items() <= own.items())
            of_services = (Requirement.one_of(*label) for found in services for label in found.items())
            of_controller = self._of_controller(kind, f"{owner.namespace}/{name}", own)
            self._selectors[key] = tuple(sorted({*of_services, *of_controller}))
        return self._selectors[key]

    def spreads(self, selector: Selector) -> tuple[Spread, ...]:
        return tuple(
            Spread(
                own.topology_key,
                selector,
                own.max_skew,
                own.min_domains,
                own.is_required,
                own.node_affinity_policy == "Honor",
                own.node_taints_policy == "Honor",
            )
            for own in self._constraints
        )

    def _of_controller(self, kind: str, key: str, own: Labels) -> Selector:
        if kind not in SPREAD_KINDS:
            return ()
        stated = self._stated(kind, key)
        if not stated and kind == "ReplicaSet":
            # A dump may leave the ReplicaSets out, but their names tell whose they are.
            kind = "Deployment"
            stated = self._stated(kind, key.removesuffix(f"-{own.get(TEMPLATE_HASH)}"))
        if not stated:
            return tuple(
                Requirement.one_of(*label) for label in own.items() if label[0] not in _IN_NO_SELECTOR
            )
        is_revised = kind == "Deployment" and TEMPLATE_HASH in own
        return (*stated, Requirement.one_of(TEMPLATE_HASH, own[TEMPLATE_HASH])) if is_revised else stated

    def _stated(self, kind: str, key: str) -> Selector | None:
        """None if the input does not have it, so that the pod's labels must stand for it."""
        if kind == "ReplicationController":
            found = self._objects.others.get(("", kind, key))
            return found and tuple(
                Requirement.one_of(*label) for label in found.spec.labels("selector").items()
            )
        found = None if kind == "Rollout" else self._objects.of(kind).get(key)
        return found and read_selector(found.spec, "selector")


def _controller_of(pod: Object) -> tuple[str, str]:
    for reference in pod.metadata.children("ownerReferences"):
        if reference.flag("controller") and reference.text("kind") in _CONTROLLERS:
            return reference.text("kind"), reference.text("name")
    return "", ""
