"""Settles what the pods' claims take, which depends on all the pods that there are at one moment."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from tenon.model.frozen import FrozenMap
from tenon.model.quantity import Resources
from tenon.model.requirements import Operator, Requirement
from tenon.scheduler.problem import SLOT_SERIAL, UNLIMITED, NodeTerm, PodTemplate, Problem, Slot, Volume
from tenon.scheduler.reading.attachments import free_attachments
from tenon.scheduler.reading.devices import Devices
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.pods import Member
from tenon.scheduler.reading.static_volumes import Allotment
from tenon.scheduler.reading.volumes import Mount, Storage

# So many claims that pods share across nodes get an attachment kept for them on every node.
# Any more are charged to each of their pods.
_MOST_KEPT = 4


@dataclass(slots=True)
class _Draft:
    """The parts of a pod's template that may change."""

    slots: Counter[str]
    volumes: tuple[Volume, ...]
    shared: list[str] = field(default_factory=list)
    blocked: str = ""
    awaited: tuple[str, ...] = ()


class Claims:
    def __init__(self, objects: Objects, storage: Storage, devices: Devices, pods: list[Member]) -> None:
        self._objects, self._storage, self._devices, self._pods = objects, storage, devices, pods
        self._supplies = storage.supplies
        # By position in `pods`.
        self._drafts: dict[int, _Draft] = {}
        self._slots: dict[str, Slot] = {}
        self._free: dict[str, dict[str, int]] = {}

    def settled(self, empty: Problem) -> tuple[Problem, list[Member]]:
        """The problem with its slots, and the pods with what each takes of them."""
        waiting = [
            index
            for index, (_, template, node, *_) in enumerate(self._pods)
            if not node and not template.blocked
        ]
        # A shared claim is charged to the first of its pods.
        waiting.sort(key=lambda index: -self._pods[index].template.priority)
        for index in waiting:
            if (template := self._pods[index].template).slots or template.rules.shared_claims:
                self._draft(index)
        wanted = {slot for draft in self._drafts.values() for slot in draft.slots}
        attached = sorted(wanted - self._supplies.units.keys())
        self._free = free_attachments(self._objects, self._storage, self._pods, attached)
        self._slots = dict.fromkeys(attached, Slot(UNLIMITED))
        self._share_volumes(waiting)
        self._share_devices()
        if not self._drafts:
            return empty, self._pods
        self._allot_roaming_volumes()
        self._count_supplies()
        self._count_requested_devices(waiting)
        free: dict[str, dict[str, int]] = defaultdict(dict)
        for slot, by_node in self._free.items():
            for name, amount in by_node.items():
                free[name][slot] = max(0, amount)
        nodes = tuple(
            replace(node, slots=Resources(free[node.name])) if node.name in free else node
            for node in empty.nodes
        )
        return replace(empty, nodes=nodes, slots=FrozenMap(self._slots)), self._redrawn()

    def _draft(self, index: int) -> _Draft:
        if index not in self._drafts:
            template = self._pods[index].template
            self._drafts[index] = _Draft(
                Counter(template.slots), template.rules.volumes, [], template.blocked
            )
        return self._drafts[index]

    def _share_volumes(self, waiting: list[int]) -> None:
        users: dict[str, list[int]] = defaultdict(list)
        for index in waiting:
            for claim in self._pods[index].claims:
                users[claim].append(index)
        holders: dict[str, list[int]] = defaultdict(list)
        for index, pod in enumerate(self._pods if users else ()):
            # A terminating pod will let its volume go.
            for claim in pod.claims if pod.node and not pod.terminating else ():
                holders[claim].append(index)
        shared = [
            claim
            for claim in users
            if len(users[claim]) + len(holders[claim]) > 1
            and claim in self._storage.claims
            and claim not in self._storage.exclusive
        ]
        for claim in sorted(shared, key=lambda claim: -len(users[claim])):
            mount = self._storage.mount(*claim.split("/", 1))
            if self._storage.holds_to_one_node(claim):
                self._hold_together(f"claim `{claim}`", mount, users[claim], holders[claim])
            elif (slot := self._storage.attachment_of(claim)) in self._slots:
                self._keep_attachment(claim, slot, users[claim], holders[claim])

    def _share_devices(self) -> None:
        users: dict[str, list[int]] = defaultdict(list)
        for index in self._drafts:
            for title in self._pods[index].template.rules.shared_claims:
                users[title].append(index)
        for title, sharing in users.items():
            if len(sharing) > 1:
                self._hold_together(title, self._devices.unallocated[title], sharing, [])

    def _hold_together(self, title: str, mount: Mount, users: list[int], holders: list[int]) -> None:
        for index in (*users, *holders):
            self._draft(index).shared.append(title)
        for index in users if holders else users[1:]:
            draft = self._drafts[index]
            draft.slots -= Counter(dict(mount.slots))
            if not holders and any(slot in self._supplies.units for slot, _ in mount.slots):
                draft.awaited += (title,)

    def _keep_attachment(self, claim: str, slot: str, users: list[int], holders: list[int]) -> None:
        """A node attaches the volume once, however many of its pods mount it."""
        if self._slots[slot].reserved == _MOST_KEPT:
            return
        self._slots[slot] = replace(self._slots[slot], reserved=self._slots[slot].reserved + 1)
        free, holding = self._free[slot], {self._pods[index].node for index in holders}
        others = [name for name in free if name not in holding]
        full = tuple(sorted(name for name in others if free[name] <= 0))
        for name in others:
            free[name] -= 1
        term = NodeTerm(fields=(Requirement("metadata.name", Operator.NOT_IN, full),))
        elsewhere = (Volume(f"claim `{claim}` beyond some nodes' attach limit", (term,)),) if full else ()
        for index in users:
            draft = self._draft(index)
            draft.slots -= Counter({slot: 1})
            draft.volumes += elsewhere

    def _allot_roaming_volumes(self) -> None:
        roaming = self._storage.static.roaming
        demand = (
            Counter(
                slot for draft in self._drafts.values() for slot in draft.slots.elements() if slot in roaming
            )
            if roaming
            else Counter[str]()
        )
        if not demand:
            return
        allotment = Allotment(self._storage.static, demand)
        for index, draft in self._drafts.items():
            rules = self._pods[index].template.rules
            for slot in [slot for slot in draft.slots if slot in roaming]:
                description = slot.partition(SLOT_SERIAL)[0]
                for _ in range(draft.slots.pop(slot)):
                    place = allotment.take(slot, replace(rules, volumes=draft.volumes))
                    if place is None:
                        draft.blocked = f"other pods take all the {description}"
                    elif place:
                        draft.volumes += (Volume(f"one of the {description}", place),)

    def _count_supplies(self) -> None:
        supplies = self._supplies
        drawn_on = supplies.drawn_on(
            {slot for draft in self._drafts.values() for slot in draft.slots if slot in supplies.units}
        )
        for axis in sorted({axis for axes in drawn_on.values() for axis in axes}):
            self._slots[axis], self._free[axis] = (
                Slot(resources=supplies.resources(axis)),
                supplies.by_node(axis),
            )
        for draft in self._drafts.values() if drawn_on else ():
            own, draft.slots = draft.slots, Counter()
            for slot, amount in own.items():
                draft.slots.update(dict.fromkeys(drawn_on.get(slot, (slot,)), amount))

    def _count_requested_devices(self, waiting: list[int]) -> None:
        """On a new node, claims and requests for the class's extended resource draw on the same devices."""
        for axis, slot in list(self._slots.items()):
            requested = {
                index: amount
                for index in (waiting if slot.resources else ())
                if (amount := sum(self._pods[index].template.requests[name] for name in slot.resources))
            }
            if requested:
                joint = f"{axis} or requested"
                self._slots[joint] = Slot(UNLIMITED, slot.resources)
                for index in requested:
                    self._draft(index)
                for index, draft in self._drafts.items():
                    if amount := draft.slots[axis] + requested.get(index, 0):
                        draft.slots[joint] = amount

    def _redrawn(self) -> list[Member]:
        pods = list(self._pods)
        templates: dict[object, PodTemplate] = {}
        for index, draft in self._drafts.items():
            old, slots, shared = pods[index].template, Resources(draft.slots), tuple(draft.shared)
            added = draft.volumes[len(old.rules.volumes) :]
            if (key := (id(old), slots, added, shared, draft.awaited, draft.blocked)) not in templates:
                rules = old.rules
                if added or draft.awaited or shared != rules.shared_claims:
                    rules = replace(
                        rules, volumes=draft.volumes, shared_claims=shared, awaited_claims=draft.awaited
                    )
                templates[key] = replace(old, rules=rules, slots=slots, blocked=draft.blocked)
            pods[index] = pods[index]._replace(template=templates[key])
        return pods
