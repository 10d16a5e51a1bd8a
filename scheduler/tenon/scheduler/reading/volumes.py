"""Where a pod's claims let it run."""

from functools import cached_property
from typing import NamedTuple

from tenon.model import labels
from tenon.model.requirements import Requirement
from tenon.scheduler.problem import EBS_DRIVER, NodeTerm, Volume, attachments
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.static_volumes import StaticVolumes, claimed_size, driver_of, place_of
from tenon.scheduler.reading.storage_capacity import StorageCapacity
from tenon.scheduler.reading.supplies import Supplies

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_IN_TREE_EBS = "kubernetes.io/aws-ebs"
_TOPOLOGY = (labels.ZONE, labels.REGION)


class Mount(NamedTuple):
    """What one claim means for a pod. `blocked` and `note` are clauses about the pod."""

    volumes: tuple[Volume, ...] = ()
    blocked: str = ""
    note: str = ""
    # The slots that it takes, each with an amount.
    slots: tuple[tuple[str, int], ...] = ()
    # For a device claim that other pods may name too, its entry in `Rules.shared_claims`.
    shared: str = ""


class Storage:
    def __init__(self, objects: Objects, lost_nodes: frozenset[str]) -> None:
        self.claims = objects.of("PersistentVolumeClaim")
        self._volumes, self._classes = objects.of("PersistentVolume"), objects.of("StorageClass")
        self._objects, self.lost_nodes = objects, lost_nodes
        self.supplies = Supplies()
        self.static, self._capacity = StaticVolumes(objects, self.supplies), StorageCapacity(objects)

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
            return Mount(_limits(self._volumes[bound], title), slots=_one(self.attachment_of(claim.key)))
        chosen = claim.metadata.child("annotations").text(_SELECTED_NODE)
        if chosen and chosen not in self.lost_nodes:
            pin = NodeTerm(fields=(Requirement.one_of("metadata.name", chosen),))
            return Mount((Volume(title, (pin,)),), slots=_one(self.attachment_of(claim.key)))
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
            if slot := self.static.slot(storage_class.name, claim_spec):
                return Mount(slots=_one(slot) + _one(self.attachment(self.static.drivers.get(slot, ""))))
            return Mount(
                blocked=f"its {title} is unbound, and no free volume of class `{storage_class.name}` fits"
            )
        terms = tuple(map(_topology_term, storage_class.root.children("allowedTopologies")))
        volumes, driver = (Volume(title, terms),) if terms else (), _provisioner(storage_class)
        slots = _one(self.attachment(driver))
        if not _waits_for_a_pod(storage_class):
            note = (
                f"class `{storage_class.name}` picks a volume's zone before the pod has a node, "
                "so it may differ"
            )
            return Mount(volumes, note=note, slots=slots)
        roomy = self._capacity.places(driver, storage_class.name, claimed_size(claim_spec))
        if roomy is None:
            return Mount(volumes, slots=slots)
        if not roomy:
            return Mount(
                blocked=f"no CSIStorageCapacity of class `{storage_class.name}` has room for its {title}"
            )
        return Mount((*volumes, Volume(f"{title} where its driver has the capacity", roomy)), slots=slots)

    def attachment(self, driver: str) -> str:
        """The slot that the driver's volumes take. Empty if no node limits them."""
        return attachments(driver) if driver in self._limited_drivers else ""

    def attachment_of(self, key: str) -> str:
        if volume := self._volume_of(key):
            return self.attachment(driver_of(volume))
        storage_class = self._class_of(self.claims[key].spec) if key in self.claims else None
        return self.attachment(_provisioner(storage_class)) if storage_class else ""

    def holds_to_one_node(self, key: str) -> bool:
        """Whether all the claim's pods need the same node. kube-scheduler leaves that to fail later."""
        spec, volume = self.claims[key].spec, self._volume_of(key)
        if volume is None:
            storage_class = self._class_of(spec)
            if storage_class and _provisioner(storage_class) == _NO_PROVISIONER:
                return True
        elif not place_of(volume):
            # Nothing enforces the access mode of a network file system.
            driver = self._objects.of("CSIDriver").get(driver_of(volume))
            if volume.spec.has("nfs") or (driver and driver.spec.data.get("attachRequired") is False):
                return False
        return spec.texts("accessModes") == ["ReadWriteOnce"]

    @cached_property
    def exclusive(self) -> frozenset[str]:
        """The claims that only one pod may use."""
        return frozenset(
            key
            for key, claim in self.claims.items()
            if claim.spec.texts("accessModes") == ["ReadWriteOncePod"]
        )

    def _volume_of(self, key: str) -> Object | None:
        claim = self.claims.get(key)
        return (
            self._volumes.get(claim.spec.text("volumeName") or self._reserved.get(key, "")) if claim else None
        )

    @cached_property
    def _limited_drivers(self) -> set[str]:
        return {EBS_DRIVER} | {
            driver.required_text("name")
            for node in self._objects.of("CSINode").values()
            for driver in node.spec.children("drivers")
            if driver.child("allocatable").has("count")
        }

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


def ephemeral_claims(pod: Object) -> dict[str, str]:
    """By volume, the name of the claim that Kubernetes makes for it."""
    names = (volume.text("name") for volume in pod.spec.children("volumes") if volume.has("ephemeral"))
    return {name: f"{pod.name}-{name}" for name in names}


def _waits_for_a_pod(storage_class: Object) -> bool:
    modes = ("Immediate", "WaitForFirstConsumer")
    return storage_class.root.choice("volumeBindingMode", modes, "Immediate") != "Immediate"


def _one(slot: str) -> tuple[tuple[str, int], ...]:
    return ((slot, 1),) if slot else ()


def _provisioner(storage_class: Object) -> str:
    name = storage_class.root.text("provisioner")
    return EBS_DRIVER if name == _IN_TREE_EBS else name


def _limits(volume: Object, title: str) -> tuple[Volume, ...]:
    """Older volumes state their zones in a label, joined by `__`."""
    zonal = tuple(
        Requirement.one_of(current, *value.split("__"))
        for key, value in volume.metadata.labels("labels").items()
        if (current := labels.ALIASES.get(key, key)) in _TOPOLOGY
    )
    return tuple(Volume(title, terms) for terms in (place_of(volume), zonal and (NodeTerm(zonal),)) if terms)


def _topology_term(term: Fields) -> NodeTerm:
    expressions = term.children("matchLabelExpressions")
    return NodeTerm(
        tuple(
            Requirement.one_of(expression.required_text("key"), *expression.texts("values"))
            for expression in expressions
        )
    )
