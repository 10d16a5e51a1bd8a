"""The Pod objects of the input: the node that each is bound to, and the workload that owns it."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from tenon.model.frozen import Labels
from tenon.scheduler.problem import PodTemplate
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.revisions import TEMPLATE_HASH
from tenon.scheduler.reading.templates import TemplateReader
from tenon.scheduler.reading.volumes import Storage, claim_keys

WORKLOAD_KINDS = ("StatefulSet", "Deployment", "ReplicaSet", "Job")
NODE_BOUND_OWNERS = ("DaemonSet", "Node")

# A workload's kind and key.
Owner = tuple[str, str]


class Member(NamedTuple):
    """A pod of the input, or one that a workload will create."""

    key: str
    template: PodTemplate
    # Empty for a pending pod.
    node: str = ""
    owner: Owner | None = None
    terminating: bool = False
    # The keys of the claims that it mounts.
    claims: tuple[str, ...] = ()
    # Set only for a pod that is yet to be made.
    spec: Fields | None = None


def read_pods(
    objects: Objects,
    templates: TemplateReader,
    storage: Storage,
    lost_nodes: frozenset[str],
    notes: Notes,
    moving: Container[str] = (),
) -> Iterator[Member]:
    """Finished pods are left out. Those of a lost node are pending again, unless they go down with it.

    So are the pods whose keys are in `moving`.
    """
    nodes = objects.of("Node")
    for pod in objects.of("Pod").values():
        status = pod.status if pod.root.has("status") else None
        if status and status.text("phase") in ("Succeeded", "Failed"):
            continue
        spec, labels, terminating = pod.spec, pod.metadata.labels("labels"), pod.is_deleted
        node = spec.text("nodeName")
        references = references_of(pod)
        if pod.key in moving:
            node = ""
        elif node in lost_nodes:
            if any(kind in NODE_BOUND_OWNERS for kind, _ in references):
                continue
            if not references and not terminating:
                notes.add(
                    pod.title, "has no controller, so nothing would start it again where the plan puts it"
                )
            node = ""
        elif node and node not in nodes:
            notes.add(pod.title, "is bound to a node that is not in the input, and takes no room in the plan")
        if node:
            template = templates.bound(pod, spec, labels, status)
        elif terminating:
            continue
        else:
            template = templates.pending(pod, spec, labels)
        owner = _top_owner(objects, references, labels) if references else None
        claims = claim_keys(pod.namespace, spec) if storage.claims else ()
        yield Member(pod.key, template, node, owner, terminating, claims)


def owner_of(objects: Objects, owned: Object) -> Owner | None:
    """The workload in the input that owns this object directly."""
    return _first_present(objects, references_of(owned))


def references_of(owned: Object) -> list[Owner]:
    references = owned.metadata.children("ownerReferences")
    return [
        (reference.text("kind"), f"{owned.namespace}/{reference.text('name')}") for reference in references
    ]


def _first_present(objects: Objects, references: list[Owner]) -> Owner | None:
    return next(
        ((kind, key) for kind, key in references if kind in WORKLOAD_KINDS and key in objects.of(kind)), None
    )


def _top_owner(objects: Objects, references: list[Owner], labels: Labels) -> Owner | None:
    owner = _first_present(objects, references)
    if owner is None:
        # `kubectl get deployments,pods` leaves the ReplicaSets out, but their names tell whose they are.
        suffix = f"-{labels.get(TEMPLATE_HASH)}"
        sets = [key for kind, key in references if kind == "ReplicaSet" and key.endswith(suffix)]
        return _first_present(objects, [("Deployment", key.removesuffix(suffix)) for key in sets])
    kind, key = owner
    return owner_of(objects, objects.of(kind)[key]) or owner
