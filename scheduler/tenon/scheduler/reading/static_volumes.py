"""The unclaimed PersistentVolumes of classes that have no provisioner."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, all_match
from tenon.scheduler.problem import EBS_DRIVER, NodeTerm, Rules
from tenon.scheduler.reading.fields import Fields
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.selectors import read_node_selector, read_selector
from tenon.scheduler.reading.supplies import Supplies, Unit

# A volume's node affinity. Empty stands for anywhere.
Place = tuple[NodeTerm, ...]

_SAME_AS = {**labels.ALIASES, labels.EBS_ZONE: labels.ZONE}


class FreeVolume(NamedTuple):
    size: int
    name: str
    access_modes: frozenset[str]
    mode: str
    labels: Labels
    place: Place
    # Empty unless it can be mounted on one node only.
    node: str
    driver: str


class StaticVolumes:
    def __init__(self, objects: Objects, supplies: Supplies) -> None:
        self._objects, self._supplies = objects, supplies
        self._slots: dict[object, str] = {}
        # By slot, the volumes that fit, smallest first, where some are not local to a node.
        self.roaming: dict[str, list[FreeVolume]] = {}
        # By slot, the CSI driver of its volumes, where they all have the same.
        self.drivers: dict[str, str] = {}

    def slot(self, class_name: str, claim_spec: Fields) -> str:
        """The slot of the volumes that fit the claim. Empty if none does."""
        size, modes = claimed_size(claim_spec), frozenset(claim_spec.texts("accessModes"))
        mode, selector = claim_spec.text("volumeMode", "Filesystem"), read_selector(claim_spec, "selector")
        if (key := (class_name, size, modes, mode, selector)) not in self._slots:
            fitting = [
                volume
                for volume in self._free.get(class_name, ())
                if volume.size >= size
                and modes <= volume.access_modes
                and mode == volume.mode
                and all_match(selector or (), volume.labels)
            ]
            description = f"free volumes of class `{class_name}` that fit its claim"
            units = [Unit(volume.node or "<any>", volume.name) for volume in fitting]
            slot = self._slots[key] = self._supplies.slot(description, units) if units else ""
            if len({volume.driver for volume in fitting}) == 1:
                self.drivers[slot] = fitting[0].driver
            if not all(volume.node for volume in fitting):
                self.roaming[slot] = fitting
        return self._slots[key]

    @cached_property
    def _free(self) -> dict[str, list[FreeVolume]]:
        named = {
            claim.spec.text("volumeName") for claim in self._objects.of("PersistentVolumeClaim").values()
        }
        hosts = {
            node.metadata.child("labels").text(labels.HOSTNAME): name
            for name, node in self._objects.of("Node").items()
        }
        found = defaultdict(list)
        for volume in self._objects.of("PersistentVolume").values():
            spec = volume.spec
            is_taken = spec.has("claimRef") or volume.name in named or volume.is_deleted
            if not is_taken and volume.status.text("phase", "Available") == "Available":
                place = place_of(volume)
                found[spec.text("storageClassName")].append(
                    FreeVolume(
                        spec.quantities("capacity").get("storage", 0),
                        volume.name,
                        frozenset(spec.texts("accessModes")),
                        spec.text("volumeMode", "Filesystem"),
                        volume.metadata.labels("labels"),
                        place,
                        _only_node(place, hosts),
                        driver_of(volume),
                    )
                )
        return {name: sorted(volumes, key=lambda volume: volume[:2]) for name, volumes in found.items()}


class Allotment:
    """Hands out the volumes that no one node can count, such as zonal ones."""

    def __init__(self, volumes: StaticVolumes, demand: Counter[str]) -> None:
        self._taken: set[str] = set()
        self._used = Counter[Place]()
        # By slot and place, with the smallest volume last.
        self._left: dict[str, dict[Place, list[FreeVolume]]] = {}
        for slot in demand:
            places = self._left[slot] = {}
            for volume in reversed(volumes.roaming[slot]):
                places.setdefault(volume.place, []).append(volume)
        # If every place could serve all the claims, none has to be chosen yet.
        self._is_plentiful = all(
            len(left) >= demand.total() for places in self._left.values() for left in places.values()
        )

    def take(self, slot: str, rules: Rules) -> Place | None:
        """Where the pod must run to get a volume, or None if there is none left."""
        places = self._left[slot]
        if self._is_plentiful:
            return () if () in places else tuple(term for place in places for term in place)
        for left in places.values():
            while left and left[-1].name in self._taken:
                left.pop()
        stocked = [place for place, left in places.items() if left]
        if not stocked:
            return None
        if not (suitable := [place for place in stocked if _may_meet(rules, place)]):
            return stocked[0]  # The pod will be refused there, with the reason, and needs no volume.
        # Taking turns among the places keeps a spread possible.
        place = min(suitable, key=lambda place: (self._used[place], places[place][-1][:2]))
        self._used[place] += 1
        self._taken.add(places[place].pop().name)
        return place


def claimed_size(claim_spec: Fields) -> int:
    return claim_spec.child("resources").quantities("requests").get("storage", 0)


def driver_of(volume: Object) -> str:
    return EBS_DRIVER if volume.spec.has("awsElasticBlockStore") else volume.spec.child("csi").text("driver")


def place_of(volume: Object) -> Place:
    return read_node_selector(volume.spec.child("nodeAffinity"), "required")


def _only_node(place: Place, hosts: dict[str, str]) -> str:
    for requirement in place[0].labels if len(place) == 1 else ():
        if requirement.key == labels.HOSTNAME and requirement.operator is Operator.IN:
            return hosts.get(requirement.values[0], "<absent>") if len(requirement.values) == 1 else ""
    return ""


def _may_meet(rules: Rules, place: Place) -> bool:
    """False if the pod's selectors or other volumes rule out every label value that the place lists."""
    selector = {_SAME_AS.get(key, key): value for key, value in rules.node_selector.items()}
    choices = [rules.node_affinity, *(volume.terms for volume in rules.volumes)]

    def admits(key: str, value: str) -> bool:
        return selector.get(key, value) == value and all(_allows(terms, key, value) for terms in choices)

    return not place or any(
        all(
            any(admits(_SAME_AS.get(requirement.key, requirement.key), value) for value in requirement.values)
            for requirement in term.labels
            if requirement.operator is Operator.IN
        )
        for term in place
    )


def _allows(terms: Place, key: str, value: str) -> bool:
    return not terms or any(
        all(own.allows(value) for own in term.labels if _SAME_AS.get(own.key, own.key) == key)
        for term in terms
    )
