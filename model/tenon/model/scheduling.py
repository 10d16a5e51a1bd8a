"""The settings that Karpenter has for scheduling, under its names."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from tenon.model.documents import Document
from tenon.model.documents.from_yaml import read_yaml
from tenon.model.errors import InvalidInput
from tenon.model.manifests.schema import FieldError, Integer, LabelKey, Schema, first_repeat, validated

_FILE = "scheduler-config"
_MOST_CHARACTERS = 1 << 16
_Positive = Annotated[Integer, Field(ge=1, le=2**31 - 1)]


class DefaultConstraint(Schema):
    """One of kube-scheduler's `defaultConstraints`, for the pods that state no spread of their own."""

    unsupported: ClassVar = {"labelSelector": "each pod's comes from its Services and its controller"}

    topology_key: LabelKey
    max_skew: _Positive
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: _Positive = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    # kube-scheduler takes these, and then replaces the selector that they made.
    match_label_keys: tuple[LabelKey, ...] = ()

    @property
    def is_required(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"


class _PodTopologySpread(Schema):
    default_constraints: tuple[DefaultConstraint, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        index = first_repeat([(own.topology_key, own.is_required) for own in self.default_constraints])
        if index is not None:
            raise FieldError(
                "repeats another's topologyKey and whenUnsatisfiable", "defaultConstraints", index
            )
        return self


class _SchedulerConfig(Schema):
    pod_topology_spread: _PodTopologySpread = _PodTopologySpread()


@dataclass(frozen=True, slots=True)
class SchedulingPolicy:
    relaxes_min_values: bool = False
    ignores_preferences: bool = False
    default_spread: tuple[DefaultConstraint, ...] = ()

    @classmethod
    def parse(
        cls, min_values_policy: str, preference_policy: str, scheduler_config: str
    ) -> "SchedulingPolicy":
        """An empty text stands for the default."""
        if min_values_policy not in ("", "Strict", "BestEffort"):
            raise InvalidInput("must be Strict or BestEffort", field="scheduling.minValuesPolicy")
        if preference_policy not in ("", "Respect", "Ignore"):
            raise InvalidInput("must be Respect or Ignore", field="scheduling.preferencePolicy")
        return cls(
            min_values_policy == "BestEffort", preference_policy == "Ignore", _spread(scheduler_config)
        )

    @property
    def required_spread_keys(self) -> frozenset[str]:
        return frozenset(own.topology_key for own in self.default_spread if own.is_required)


DEFAULT_POLICY = SchedulingPolicy()


def _spread(text: str) -> tuple[DefaultConstraint, ...]:
    if len(text) > _MOST_CHARACTERS:
        raise InvalidInput(f"may have at most {_MOST_CHARACTERS:,} characters", file=_FILE)
    if not (documents := list(read_yaml(text, _FILE))):
        return ()
    value, source = documents[0]
    if documents[1:] or not isinstance(value, dict | None):
        raise InvalidInput("expected one mapping with podTopologySpread, as text and not a path", file=_FILE)
    config = validated(_SchedulerConfig, Document(value or {}, _FILE, source))
    return config.pod_topology_spread.default_constraints
