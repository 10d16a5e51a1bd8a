"""Where a pod's claims let it run."""

from functools import cached_property
from typing import NamedTuple

from tenon.model import labels
from tenon.model.requirements import Requirement
from tenon.scheduler.problem import NodeTerm, Volume
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.selectors import read_node_selector

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_TOPOLOGY = (labels.ZONE, labels.REGION)


class Mount(NamedTuple):
    """What one claim means for a pod. `blocked` and `note` are clauses about the pod."""

    volumes: tuple[Volume, ...] = ()
    blocked: str = ""
    note: str = ""


class Storage:
    def __init__(self, objects: Objects, lost_nodes: frozenset[str]) -> None:
        self.claims = objects.of("PersistentVolumeClaim")
        self._volumes, self._classes = objects.of("PersistentVolume"), objects.of("StorageClass")
        self._lost_nodes = lost_nodes

    def mount(self, namespace: str, name: str, shown: str = "") -> Mount:
        """`shown` is a name that replicas share, so that those in one zone stay equal."""
        claim, title = self.claims.get(f"{namespace}/{name}"), f"claim `{shown or name}`"
        if claim is None:
            return Mount(blocked=f"its {title} does not exist")
        if claim.is_deleted:
            return Mount(blocked=f"its {title} is being deleted")
        if bound := claim.spec.text("volumeName") or self._reserved.get(claim.key):
            if bound not in self._volumes:
                return Mount(blocked=f"its {title} is bound to a PersistentVolume that is not in the input")
            return Mount(_limits(self._volumes[bound], title))
        chosen = claim.metadata.child("annotations").text(_SELECTED_NODE)
        if chosen and chosen not in self._lost_nodes:
            pin = NodeTerm(fields=(Requirement.one_of("metadata.name", chosen),))
            return Mount((Volume(title, (pin,)),))
        storage_class = self._class_of(claim.spec)
        if storage_class and not _waits_for_a_pod(storage_class):
            return Mount(
                blocked=f"its {title} is not bound yet, and class `{storage_class.name}` binds first"
            )
        return self.mount_new(claim.spec, shown or name)

    def mount_new(self, claim_spec: Fields, name: str) -> Mount:
        """For a claim that has no volume yet."""
        storage_class, title = self._class_of(claim_spec), f"claim `{name}`"
        if storage_class is None:
            return Mount(note="a claim's StorageClass is not in the input, so its volume may go in any zone")
        if storage_class.root.text("provisioner") == _NO_PROVISIONER:
            return self._among_free_volumes(storage_class.name, title)
        terms = tuple(map(_topology_term, storage_class.root.children("allowedTopologies")))
        note = (
            f"class `{storage_class.name}` picks a volume's zone before the pod has a node, so it may differ"
        )
        return Mount(
            (Volume(title, terms),) if terms else (), note="" if _waits_for_a_pod(storage_class) else note
        )

    @cached_property
    def exclusive(self) -> frozenset[str]:
        """The claims that only one pod may use."""
        return self._only_with("ReadWriteOncePod")

    @cached_property
    def on_one_node(self) -> frozenset[str]:
        """The claims that several pods may use, if they are on one node."""
        return self._only_with("ReadWriteOnce")

    def _only_with(self, mode: str) -> frozenset[str]:
        return frozenset(
            key for key, claim in self.claims.items() if claim.spec.texts("accessModes") == [mode]
        )

    def _among_free_volumes(self, class_name: str, title: str) -> Mount:
        free = self._free.get(class_name)
        if not free:
            return Mount(blocked=f"its {title} is unbound, and class `{class_name}` has no free volume")
        note = f"class `{class_name}` has a fixed set of volumes, whose number and sizes are not checked"
        return Mount(() if None in free else (Volume(title, tuple(filter(None, free))),), note=note)

    @cached_property
    def _free(self) -> dict[str, dict[NodeTerm | None, None]]:
        """By class, where unclaimed volumes are. `None` stands for anywhere."""
        found: dict[str, dict[NodeTerm | None, None]] = {}
        for volume in self._volumes.values():
            if not volume.spec.has("claimRef"):
                places = found.setdefault(volume.spec.text("storageClassName"), {})
                places.update(dict.fromkeys(_affinity(volume) or (None,)))
        return found

    @cached_property
    def _reserved(self) -> dict[str, str]:
        """Volume names by the claim that each waits for."""
        return {
            f"{reference.text('namespace')}/{reference.text('name')}": volume.name
            for volume in self._volumes.values()
            if (reference := volume.spec.child("claimRef")).data and volume.status.text("phase") != "Released"
        }

    @cached_property
    def _default_class(self) -> Object | None:
        classes = self._classes.values()
        marked = [
            storage_class
            for storage_class in classes
            if storage_class.metadata.child("annotations").text(_DEFAULT_CLASS) == "true"
        ]
        return max(
            marked, key=lambda storage_class: storage_class.metadata.text("creationTimestamp"), default=None
        )

    def _class_of(self, claim_spec: Fields) -> Object | None:
        if claim_spec.has("storageClassName"):
            return self._classes.get(claim_spec.text("storageClassName"))
        return self._default_class


def claim_names(spec: Fields) -> list[str]:
    sources = (volume.child("persistentVolumeClaim") for volume in spec.children("volumes"))
    return [source.required_text("claimName") for source in sources if source.data]


def claim_keys(namespace: str, spec: Fields) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{namespace}/{name}" for name in claim_names(spec)))


def _waits_for_a_pod(storage_class: Object) -> bool:
    modes = ("Immediate", "WaitForFirstConsumer")
    return storage_class.root.choice("volumeBindingMode", modes, "Immediate") != "Immediate"


def _affinity(volume: Object) -> tuple[NodeTerm, ...]:
    return read_node_selector(volume.spec.child("nodeAffinity"), "required")


def _limits(volume: Object, title: str) -> tuple[Volume, ...]:
    """Older volumes state their zones in a label, joined by `__`."""
    zonal = tuple(
        Requirement.one_of(current, *value.split("__"))
        for key, value in volume.metadata.labels("labels").items()
        if (current := labels.ALIASES.get(key, key)) in _TOPOLOGY
    )
    return tuple(Volume(title, terms) for terms in (_affinity(volume), zonal and (NodeTerm(zonal),)) if terms)


def _topology_term(term: Fields) -> NodeTerm:
    expressions = term.children("matchLabelExpressions")
    return NodeTerm(
        tuple(
            Requirement.one_of(expression.required_text("key"), *expression.texts("values"))
            for expression in expressions
        )
    )
