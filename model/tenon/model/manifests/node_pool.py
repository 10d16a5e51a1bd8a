"""NodePool: which nodes may be launched, and what they register with."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tenon.model import labels
from tenon.model.disruption.policy import Budget, BudgetReason, DisruptionPolicy, is_schedule
from tenon.model.documents import Document
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.interruptions import POOL_CHOICES
from tenon.model.manifests.kubelet import Kubelet
from tenon.model.manifests.metadata import Name, read_envelope
from tenon.model.manifests.requirement import WrittenRequirement, requirement_warnings
from tenon.model.manifests.schema import (
    FieldError,
    Integer,
    LabelKey,
    LabelValue,
    QuantityText,
    Schema,
    Text,
    canonical,
    did_you_mean,
    first_repeat,
    matching,
    must,
    validated,
)
from tenon.model.quantity import Resources
from tenon.model.requirements import Requirement
from tenon.model.taints import Taint

DEFAULT_EXPIRY = timedelta(hours=720)

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SECONDS = {"h": 3600, "m": 60, "s": 1}
# Karpenter reads no longer duration. Cut to this, one can still be added to a date.
_LONGEST_SECONDS = 2**63 // 10**9
_KNOWN_KEYS = labels.WELL_KNOWN | {labels.DO_NOT_SYNC_TAINTS}


@dataclass(frozen=True, slots=True)
class NodePool:
    name: str
    node_class: str
    labels: Labels = field(default_factory=FrozenMap)
    annotations: Labels = field(default_factory=FrozenMap)
    # Those of the NodePool object itself, where Tenon's per-pool settings live.
    object_annotations: Labels = field(default_factory=FrozenMap)
    requirements: tuple[Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    # A resource that is absent has no limit, so test with `in`.
    limits: Resources = field(default_factory=Resources)
    weight: int = 0
    # A static pool has this many nodes, whatever pods there are.
    replicas: int | None = None
    expire_after: timedelta | None = DEFAULT_EXPIRY
    disruption: DisruptionPolicy = field(default_factory=DisruptionPolicy)
    # v1beta1 only. `Manifests.bind` moves it to the class.
    kubelet: Kubelet | None = None
    # About what was written and has no effect, each after its field's path.
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_document(cls, document: Document) -> "NodePool":
        metadata, is_beta = read_envelope(document, "karpenter.sh")
        spec = validated(PoolSpec, document, "spec")
        template, node = spec.template.metadata, spec.template.spec
        if node.kubelet and not is_beta:
            raise document.error(["spec", "template", "spec", "kubelet"], "in v1 this is on the EC2NodeClass")
        if "expire_after" in spec.disruption.model_fields_set and not is_beta:
            problem = "in v1 this is spec.template.spec.expireAfter"
            raise document.error(["spec", "disruption", "expireAfter"], problem)
        for key, choices in POOL_CHOICES.items():
            if metadata.annotations.get(key, choices[0]) not in choices:
                raise document.error(["metadata", "annotations", key], f"must be one of {', '.join(choices)}")
        expiring = node if "expire_after" in node.model_fields_set else spec.disruption
        limits = {key: amount for key, amount in spec.limits.items() if labels.is_key(key)}
        return cls(
            name=metadata.name,
            node_class=node.node_class_ref.name,
            labels=FrozenMap(template.labels),
            annotations=FrozenMap(template.annotations),
            object_annotations=FrozenMap(
                {k: v for k, v in metadata.annotations.items() if k != _LAST_APPLIED}
            ),
            requirements=(
                *(requirement.parsed() for requirement in node.requirements),
                *template.implied_requirements(),
            ),
            taints=tuple(taint.parsed() for taint in node.taints),
            startup_taints=tuple(taint.parsed() for taint in node.startup_taints),
            limits=Resources.parse(limits),
            weight=spec.weight,
            replicas=spec.replicas,
            expire_after=expiring.expire_after,
            disruption=spec.disruption.parsed(node.termination_grace_period, spec.replicas is not None),
            kubelet=node.kubelet,
            warnings=(
                *requirement_warnings(node.requirements, "spec.template.spec.requirements"),
                *(
                    f"spec.limits: no resource is named {key[:80]!r}"
                    for key in spec.limits
                    if key not in limits
                ),
            ),
        )

    @property
    def is_static(self) -> bool:
        return self.replicas is not None

    def fixed_labels(self) -> dict[str, str]:
        """The labels that every node of the pool has, whatever its claim asks for."""
        required = {
            requirement.key: requirement.values[0] for requirement in self.requirements if requirement.is_pin
        }
        return {**required, **self.labels, labels.NODE_POOL: self.name, labels.NODE_CLASS: self.node_class}

    def drift_fields(self) -> dict[str, Any]:
        """What a node must be replaced to change. Requirements drift by its labels instead."""
        fields = {
            "nodeClass": self.node_class,
            "labels": self.labels,
            "annotations": self.annotations,
            "taints": [str(taint) for taint in self.taints],
            "startupTaints": [str(taint) for taint in self.startup_taints],
            "kubelet": self.kubelet.config() if self.kubelet else None,
        }
        return dict(canonical(fields))


def _duration(value: object) -> timedelta | None:
    if value == "Never":
        return None
    if not isinstance(value, str) or not re.fullmatch(r"([0-9]{1,30}[hms])+", value):
        raise FieldError("must be Never or a duration in h, m and s, like 720h")
    seconds = sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"([0-9]+)(.)", value))
    return timedelta(seconds=min(seconds, _LONGEST_SECONDS))


def _unrestricted(key: str) -> str:
    if key in (labels.HOSTNAME, labels.NODE_POOL):
        raise FieldError(f"{key} is set for each node, and a pool may not choose it")
    if labels.in_domain(key, "karpenter.sh", "karpenter.k8s.aws") and key not in _KNOWN_KEYS:
        raise FieldError(f"{key} is not a label that Tenon knows" + did_you_mean(key, labels.WELL_KNOWN))
    return key


_Expiry = Annotated[timedelta | None, BeforeValidator(_duration)]
_Key = Annotated[LabelKey, AfterValidator(_unrestricted)]
# The API server would refuse the patch that brings a Node its labels.
_AnnotationKey = Annotated[Text, must(lambda key: labels.is_key(key.lower()), "a valid annotation key")]


class _Requirement(WrittenRequirement):
    key: _Key
    min_values: Annotated[Integer, Field(ge=1, le=50)] = 0

    def least_values(self) -> int:
        return self.min_values

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        unknown = self.unknown_values
        if unknown and len(self.values) - len(unknown) < max(1, self.min_values):
            problem = f"{unknown[0]!r} is not on-demand, spot or reserved"
            raise FieldError(problem, "values", self.values.index(unknown[0]))
        return self


class _Taint(Schema):
    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    time_added: Any = None

    def parsed(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class _ClassReference(Schema):
    name: Name
    group: Literal["karpenter.k8s.aws"] | None = None
    kind: Literal["EC2NodeClass"] | None = None
    api_version: Annotated[Text, matching(r"karpenter\.k8s\.aws(/.*)?", "of group karpenter.k8s.aws")] = ""


class _NodeMetadata(Schema):
    labels: Annotated[Mapping[_Key, LabelValue], Field(max_length=100)] = FrozenMap()
    annotations: Mapping[_AnnotationKey, Text] = FrozenMap()

    def implied_requirements(self) -> list[Requirement]:
        """A label such as the architecture cannot be stuck on; it holds only on the types that have it."""
        stated = (Requirement.one_of(key, value).with_current_key() for key, value in self.labels.items())
        return sorted(requirement for requirement in stated if requirement.key in labels.WELL_KNOWN)


class _NodeSpec(Schema):
    node_class_ref: _ClassReference
    requirements: Annotated[tuple[_Requirement, ...], Field(max_length=100)] = ()
    taints: tuple[_Taint, ...] = ()
    startup_taints: tuple[_Taint, ...] = ()
    expire_after: _Expiry = DEFAULT_EXPIRY
    termination_grace_period: _Expiry = None
    kubelet: Kubelet | None = None
    # v1beta1's API server prints `resources: {}`.
    unsupported: ClassVar = {"resources": "a pool does not request resources"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        # The API server refuses a Node with two such taints, so the instance would never join.
        index = first_repeat([(taint.key, taint.effect) for taint in (*self.taints, *self.startup_taints)])
        if index is not None:
            lasting = len(self.taints)
            path = ("taints", index) if index < lasting else ("startupTaints", index - lasting)
            raise FieldError("repeats the key and effect of another taint", *path)
        return self


class _Template(Schema):
    metadata: _NodeMetadata = _NodeMetadata()
    spec: _NodeSpec


class _Budget(Schema):
    nodes: Annotated[Text, matching(r"(100|[0-9]{1,2})%|[0-9]{1,10}", "a count or a percentage")] = "10%"
    schedule: Annotated[Text, must(lambda text: not text or is_schedule(text), "a cron schedule")] = ""
    duration: _Expiry = None
    reasons: tuple[Literal["Underutilized", "Empty", "Drifted", "Unhealthy"], ...] = ()

    def parsed(self) -> Budget:
        reasons = tuple(map(BudgetReason, self.reasons))
        return Budget(self.nodes, self.schedule, self.duration or timedelta(), reasons)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.schedule) != (self.duration is not None):
            raise FieldError("schedule and duration go together")
        return self


class _Disruption(Schema):
    consolidation_policy: (
        Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "WhenUnderutilized", "Balanced"] | None
    ) = None
    consolidate_after: _Expiry = timedelta()
    budgets: Annotated[tuple[_Budget, ...], Field(max_length=50)] = (_Budget(),)
    # v1beta1 only.
    expire_after: _Expiry = DEFAULT_EXPIRY

    def parsed(self, termination_grace_period: timedelta | None, is_static: bool) -> DisruptionPolicy:
        return DisruptionPolicy(
            self.consolidation_policy != "WhenEmpty",
            None if is_static else self.consolidate_after,
            tuple(budget.parsed() for budget in self.budgets),
            termination_grace_period,
            is_static,
        )


class PoolSpec(Schema):
    template: _Template
    disruption: _Disruption = _Disruption()
    limits: Mapping[Text, QuantityText] = FrozenMap()
    weight: Annotated[Integer, Field(ge=1, le=100)] = 0
    replicas: Annotated[Integer, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.replicas is not None and self.weight:
            raise FieldError("a static pool has no weight, since no node is launched for a pod", "weight")
        if self.replicas is not None and (others := sorted(self.limits.keys() - {"nodes"})):
            raise FieldError("a static pool can limit only its nodes", "limits", others[0])
        return self
