"""Pod specs to `PodTemplate`s. Equal templates, and equal parts of them, come out as one object."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import orjson

from tenon.model.frozen import Labels
from tenon.model.quantity import Resources
from tenon.model.scheduling import SchedulingPolicy
from tenon.scheduler.problem import (
    EBS_ATTACHMENTS,
    NO_RULES,
    NO_SLOTS,
    PER_REPLICA_LABELS,
    PodTemplate,
    PodTerm,
    Rules,
    Selector,
    Spread,
)
from tenon.scheduler.reading.admission import WINDOWS_ADDRESS, LimitRanges, is_admitted, needs_windows_address
from tenon.scheduler.reading.default_spread import SPREAD_KINDS, DefaultSpread
from tenon.scheduler.reading.devices import Devices
from tenon.scheduler.reading.fields import INT32, Fields
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.requests import is_sidecar, read_requests
from tenon.scheduler.reading.rules import POD_ONLY, RULE_FIELDS, read_host_ports, read_rules, read_tolerations
from tenon.scheduler.reading.volumes import Mount, Storage, claim_names, ephemeral_claims

H = TypeVar("H", bound=Hashable)

_SPEC = frozenset(
    {
        *RULE_FIELDS,
        *("containers", "initContainers", "resources", "volumes", "nodeName", "hostNetwork"),
        *("priorityClassName", "runtimeClassName", "schedulingGates", "resourceClaims"),
    }
)
_CONTAINER = frozenset({"resources", "ports", "restartPolicy"})
_NOT_IN_CONTAINER = POD_ONLY | {"requests", "limits"}
_NOT_IN_SPEC = frozenset({"nodeAffinity", "podAffinity", "podAntiAffinity", "requests", "limits"})
_NO_NODE = {"nodeName": ""}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
# Pods of a real cluster all differ in some name, and remembering each would double their memory.
_REMEMBERED = 8192


class _Read(NamedTuple):
    template: PodTemplate
    notes: Sequence[str] = ()


class _Origin(NamedTuple):
    """What a pod's template depends on, apart from its spec and labels."""

    namespace: str
    is_replica: bool = False
    is_admitted: bool = False
    nominated: str = ""
    # That of the default spread constraints, if it gets them.
    spread_selector: Selector = ()


class TemplateReader:
    def __init__(self, objects: Objects, storage: Storage, notes: Notes, policy: SchedulingPolicy) -> None:
        self._policy, self._default_spread = policy, DefaultSpread(objects, policy.default_spread)
        self._runtimes, self._priorities = objects.of("RuntimeClass"), objects.of("PriorityClass")
        self.storage, self._notes = storage, notes
        self.devices = Devices(objects, storage.supplies, storage.lost_nodes)
        self._limit_ranges = LimitRanges(objects)
        self._shared: dict[Hashable, Hashable] = {NO_RULES: NO_RULES}
        self._by_text: dict[bytes, _Read] = {}
        self._rules_by_text: dict[bytes, Rules] = {}

    def pending(
        self, owner: Object, spec: Fields, labels: Labels, mounts: Sequence[Mount] = ()
    ) -> PodTemplate:
        """`mounts` are those beyond the spec's own."""
        origin = _Origin(owner.namespace, owner.kind in SPREAD_KINDS)
        if owner.kind == "Pod":
            origin = _origin_of(owner)
            # A pod of a lost node stands for its replacement, which gets new ephemeral claims.
            if self.storage.claims and not spec.text("nodeName") and (made := self._made_claims(owner)):
                spec, mounts = spec.without_items("volumes", made), [*mounts, *made.values()]
        if selector := self._default_spread.selector(owner, labels):
            origin = origin._replace(spread_selector=selector)
        if spec.has("resourceClaims"):
            mounts = [*mounts, *self.devices.mounts(owner, spec)]
        text = orjson.dumps((*origin, labels, spec.data | _NO_NODE))
        read = None if mounts else self._by_text.get(text)
        if read is None:
            read = self._read_pending(origin, spec, labels, mounts)
            if not mounts:
                _remember(self._by_text, text, read)
        for note in read.notes:
            self._notes.add(owner.title, note)
        return read.template

    def bound(self, owner: Object, spec: Fields, labels: Labels, status: Fields | None = None) -> PodTemplate:
        """Keeps only what bears on other pods, so that more of a cluster's pods are equal."""
        if status and not status.has("containerStatuses"):
            status = None
        is_pod = owner.kind == "Pod"
        text = orjson.dumps((owner.namespace, labels, spec.data | _NO_NODE, status and status.data, is_pod))
        read = self._by_text.get(text)
        if read is None:
            runtime = self._runtimes.get(spec.text("runtimeClassName"))
            rules = self._rules(spec, owner.namespace, labels, ("affinity",))
            read = _Read(
                self._build(
                    _Origin(owner.namespace, is_admitted=is_pod),
                    spec,
                    labels,
                    rules,
                    runtime,
                    status,
                    _inline(spec) if b"awsElasticBlockStore" in text else (),
                )
            )
            _remember(self._by_text, text, read)
        return read.template

    def _read_pending(self, origin: _Origin, spec: Fields, labels: Labels, more: Sequence[Mount]) -> _Read:
        namespace = origin.namespace
        spec.check_spelling(_SPEC)
        spec.check_placing(_NOT_IN_SPEC)
        notes = _unmodelled(spec)
        blocked = "it waits for its scheduling gates to be lifted" if spec.children("schedulingGates") else ""
        rules = self._rules(spec, namespace, labels, RULE_FIELDS)
        if origin.spread_selector and not rules.spread:
            rules = self._share(replace(rules, spread=self._default_spread.spreads(origin.spread_selector)))
        if self._policy.ignores_preferences:
            rules = self._share(_without_preferences(rules))
        notes += _per_replica_labels(rules, labels)
        runtime = self._find(self._runtimes, "RuntimeClass", spec.text("runtimeClassName"), notes)
        if runtime:
            rules, conflict = _with_runtime(rules, runtime)
            blocked, rules = blocked or conflict, self._share(rules)
        if origin.nominated:
            rules = self._share(replace(rules, nominated=origin.nominated))
        mounts = [*self._mounts(namespace, spec), *more]
        if mounts:
            volumes = tuple(volume for mount in mounts for volume in mount.volumes)
            shared = tuple(mount.shared for mount in mounts if mount.shared)
            rules = self._share(replace(rules, volumes=volumes, shared_claims=shared))
            blocked = blocked or next((mount.blocked for mount in mounts if mount.blocked), "")
            notes += (mount.note for mount in mounts if mount.note)
        if not origin.is_admitted:
            blocked = self._limit_ranges.refusal(namespace, spec) or blocked
        priority = self._priority(spec, notes)
        return _Read(
            self._build(origin, spec, labels, rules, runtime, None, mounts, priority, blocked), notes
        )

    def _build(
        self,
        origin: _Origin,
        spec: Fields,
        labels: Labels,
        rules: Rules,
        runtime: Object | None,
        status: Fields | None,
        mounts: Sequence[Mount],
        priority: int = 0,
        blocked: str = "",
    ) -> PodTemplate:
        containers, inits = spec.children("containers"), spec.children("initContainers")
        if not containers:
            raise spec.error("a pod needs at least one container", "containers")
        for container in (*containers, *inits):
            container.check_spelling(_CONTAINER)
            container.check_placing(_NOT_IN_CONTAINER)
        if ports := read_host_ports([*containers, *filter(is_sidecar, inits)], spec.flag("hostNetwork")):
            rules = self._share(replace(rules, host_ports=ports))
        overhead = spec.quantities("overhead")
        if runtime and not overhead:
            overhead = runtime.root.child("overhead").quantities("podFixed")
        namespace, is_spread = origin.namespace, origin.is_replica and not rules.spread
        defaults = {} if origin.is_admitted else self._limit_ranges.default_requests(namespace)
        requests = read_requests(spec, containers, inits, overhead, status, defaults)
        if not origin.is_admitted and needs_windows_address(spec, rules.node_selector):
            requests = Resources({WINDOWS_ADDRESS: 1} | requests)
        requests, labels = self._share(requests, "requests"), self._share(labels, "labels")
        slots = _slots(mounts) if mounts else NO_SLOTS
        # The parts are already one object each, and hashing rules by value is slow.
        identity = (namespace, id(labels), id(requests), id(rules), priority, blocked, is_spread, slots)
        if identity not in self._shared:
            self._shared[identity] = PodTemplate(
                namespace, labels, requests, rules, priority, blocked, is_spread, slots
            )
        return cast(PodTemplate, self._shared[identity])

    def _share(self, value: H, kind: str = "") -> H:
        """`kind` tells apart values of two types that compare equal, as empty mappings do."""
        return cast(H, self._shared.setdefault((kind, value) if kind else value, value))

    def _rules(self, spec: Fields, namespace: str, labels: Labels, keys: tuple[str, ...]) -> Rules:
        if spec.data.keys().isdisjoint(keys):
            return NO_RULES
        written = spec.only(keys)
        text = orjson.dumps((namespace, keys, written.data))
        if b"atchLabelKeys" in text:
            text += orjson.dumps(labels)
        rules = self._rules_by_text.get(text)
        if rules is None:
            rules = read_rules(written, namespace, labels)
            if keys != RULE_FIELDS:
                rules = Rules(affinity=rules.affinity, anti_affinity=rules.anti_affinity)
            rules = self._share(rules)
            _remember(self._rules_by_text, text, rules)
        return rules

    def _mounts(self, namespace: str, spec: Fields) -> list[Mount]:
        if not spec.has("volumes"):
            return []
        mounts = [self.storage.mount(namespace, name) for name in dict.fromkeys(claim_names(spec))]
        for volume in spec.children("volumes"):
            if volume.has("ephemeral"):
                claim_spec = volume.child("ephemeral").child("volumeClaimTemplate").child("spec")
                mounts.append(self.storage.mount_new(claim_spec, volume.text("name")))
        return mounts + _inline(spec)

    def _made_claims(self, pod: Object) -> dict[str, Mount]:
        """By volume, those of the pod's ephemeral claims that already exist."""
        found = {}
        for volume, name in ephemeral_claims(pod).items():
            if claim := self.storage.claims.get(f"{pod.namespace}/{name}"):
                owners = [reference.text("name") for reference in claim.metadata.children("ownerReferences")]
                if owners and pod.name not in owners:
                    found[volume] = Mount(blocked=f"its ephemeral claim `{name}` was made for another pod")
                else:
                    found[volume] = self.storage.mount(pod.namespace, name, volume)
        return found

    def _priority(self, spec: Fields, notes: list[str]) -> int:
        if spec.has("priority"):
            return spec.integer("priority", least=-INT32 - 1)
        name = spec.text("priorityClassName")
        if name in _SYSTEM_PRIORITIES:
            return _SYSTEM_PRIORITIES[name]
        found = self._find(self._priorities, "PriorityClass", name, notes)
        return _value(found) if found else self._default_priority

    @cached_property
    def _default_priority(self) -> int:
        return min(
            (
                _value(priority_class)
                for priority_class in self._priorities.values()
                if priority_class.root.flag("globalDefault")
            ),
            default=0,
        )

    @staticmethod
    def _find(known: dict[str, Object], kind: str, name: str, notes: list[str]) -> Object | None:
        if name and name not in known:
            notes.append(f"{kind} `{name}` is not in the input, and is ignored")
        return known.get(name)


def _remember(cache: dict[bytes, Any], text: bytes, value: object) -> None:
    if len(cache) >= _REMEMBERED:
        cache.clear()
    cache[text] = value


def _origin_of(pod: Object) -> _Origin:
    owners = pod.metadata.children("ownerReferences")
    is_replica = any(reference.text("kind") in SPREAD_KINDS for reference in owners)
    return _Origin(pod.namespace, is_replica, is_admitted(pod), pod.status.text("nominatedNodeName"))


def _inline(spec: Fields) -> list[Mount]:
    """EBS volumes that the pod names without a claim."""
    volumes = (volume for volume in spec.children("volumes") if volume.has("awsElasticBlockStore"))
    return [Mount(slots=((EBS_ATTACHMENTS, 1),)) for _ in volumes]


def _slots(mounts: Sequence[Mount]) -> Resources:
    total = Counter[str]()
    for mount in mounts:
        total.update(dict(mount.slots))
    return Resources(total)


def _value(priority_class: Object) -> int:
    return priority_class.root.integer("value", least=-INT32 - 1)


def _unmodelled(spec: Fields) -> list[str]:
    notes = []
    scheduler = spec.text("schedulerName", "default-scheduler")
    if scheduler != "default-scheduler":
        notes.append(f"scheduler `{scheduler}` is not modelled; kube-scheduler's rules are used")
    return notes


def _without_preferences(rules: Rules) -> Rules:
    return replace(
        rules,
        preferred_nodes=(),
        affinity=tuple(term for term in rules.affinity if not term.weight),
        anti_affinity=tuple(term for term in rules.anti_affinity if not term.weight),
        spread=tuple(spread for spread in rules.spread if spread.required),
    )


def _per_replica_labels(rules: Rules, own: Labels) -> list[str]:
    terms: tuple[PodTerm | Spread, ...] = (*rules.affinity, *rules.anti_affinity, *rules.spread)
    keys = {requirement.key for term in terms for requirement in term.selector or ()}
    return [
        f"selects pods by {key}, which the replicas that the plan makes do not carry"
        for key in PER_REPLICA_LABELS
        if key in keys and key not in own
    ]


def _with_runtime(rules: Rules, runtime: Object) -> tuple[Rules, str]:
    scheduling = runtime.root.child("scheduling")
    selector = scheduling.labels("nodeSelector")
    clashes = [key for key, value in selector.items() if rules.node_selector.get(key, value) != value]
    merged = replace(
        rules,
        node_selector=Labels(rules.node_selector | selector),
        tolerations=tuple(dict.fromkeys((*rules.tolerations, *read_tolerations(scheduling)))),
    )
    conflict = (
        f"its nodeSelector contradicts RuntimeClass `{runtime.name}` on {clashes[0]}" if clashes else ""
    )
    return merged, conflict
