"""Kubelet settings: the twelve that every AMI family takes, and the rest of the kubelet's own."""

import json
import re
from collections.abc import Mapping
from fractions import Fraction
from ipaddress import ip_address
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from tenon.model.frozen import FrozenMap
from tenon.model.manifests.kubelet_conflicts import seconds_of
from tenon.model.manifests.kubelet_options import checked_option, is_option, listed_cpus, misspelt_option
from tenon.model.manifests.schema import (
    Count,
    FieldError,
    Flag,
    Integer,
    QuantityText,
    Schema,
    Text,
    frozen,
    milli,
    must,
    untyped,
)
from tenon.model.manifests.selectors import AmiFamily

_PERCENTAGE = re.compile(r"[0-9]{1,3}(\.[0-9]{1,9})?%")


def share_of(threshold: str) -> Fraction | None:
    """The share that an eviction threshold such as `10%` stands for; None if it is a quantity."""
    return Fraction(threshold[:-1]) / 100 if _PERCENTAGE.fullmatch(threshold) else None


def _threshold(value: object) -> str:
    share = share_of(value) if isinstance(value, str) else None
    if share is None:
        milli(value)
    elif share > 1:
        raise FieldError("must be at most 100%")
    return str(value).strip()


def _address(text: str) -> str:
    try:
        # A zone index is free text, and no DNS server has one.
        return str(ip_address(text.replace("%", " ")))
    except ValueError:
        raise FieldError(f"{text[:50]!r} is not an IP address") from None


def _is_duration(text: str) -> bool:
    return (seconds := seconds_of(text)) is not None and seconds >= 0


_Signal = Literal[
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
]
_Duration = Annotated[Text, must(_is_duration, "a duration, like 1m30s")]
_Reserved = Annotated[Mapping[Literal["cpu", "memory", "ephemeral-storage", "pid"], QuantityText], frozen]
_Thresholds = Annotated[Mapping[_Signal, Annotated[str, BeforeValidator(_threshold), untyped]], frozen]
_Percent = Annotated[Integer, Field(ge=0, le=100)]


class Kubelet(Schema):
    unsupported: ClassVar = {"registerWithTaints": "put taints on the NodePool"}

    cluster_dns: tuple[Annotated[Text, AfterValidator(_address)], ...] = Field((), alias="clusterDNS")
    max_pods: Annotated[Count, untyped] | None = None
    pods_per_core: Count = 0
    system_reserved: _Reserved = FrozenMap()
    kube_reserved: _Reserved = FrozenMap()
    eviction_hard: _Thresholds = FrozenMap()
    eviction_soft: _Thresholds = FrozenMap()
    eviction_soft_grace_period: Annotated[Mapping[_Signal, _Duration], frozen] = FrozenMap()
    # A negative one leaves it to each pod.
    eviction_max_pod_grace_period: Annotated[Integer, Field(ge=-(2**31), le=2**31 - 1)] | None = None
    image_gc_high_threshold_percent: _Percent | None = Field(None, alias="imageGCHighThresholdPercent")
    image_gc_low_threshold_percent: _Percent | None = Field(None, alias="imageGCLowThresholdPercent")
    cpu_cfs_quota: Flag | None = Field(None, alias="cpuCFSQuota")
    # Every other setting, as JSON text, which keeps nested values frozen.
    options: SkipJsonSchema[Annotated[Mapping[str, str], frozen]] = FrozenMap()

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        common = {*cls.spellings(), *cls.unsupported} - {"options"}
        options = {key: checked_option(key, value) for key, value in given.items() if key not in common}
        return super().prepare({key: given[key] for key in given if key in common} | {"options": options})

    @property
    def reserved_cpus(self) -> frozenset[int]:
        """Those of `reservedSystemCPUs`, which stand in for every other reservation of CPU."""
        listed = self.options.get("reservedSystemCPUs")
        return listed_cpus(json.loads(listed)) if listed else frozenset()

    def config(self) -> dict[str, Any]:
        """What was set, spelled as in the kubelet's configuration file."""
        common = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"options"})
        return common | {key: json.loads(text) for key, text in self.options.items()}

    def check_for(self, family: AmiFamily) -> None:
        """Raise FieldError for a setting that the family's user data cannot carry."""
        if family is AmiFamily.CUSTOM:
            return
        for key in self.options:
            if not is_option(key):
                raise FieldError(misspelt_option(key, self.spellings() - {"options"}), "kubelet", key)
            if family is not AmiFamily.AL2023:
                raise FieldError(f"not supported on {family}; use AL2023", "kubelet", key)
        if (self.eviction_max_pod_grace_period or 0) < 0 and family is AmiFamily.BOTTLEROCKET:
            raise FieldError("must be at least 0 on Bottlerocket", "kubelet", "evictionMaxPodGracePeriod")

    def as_used_on(self, family: AmiFamily) -> tuple[Self, list[str]]:
        """Without what Karpenter too leaves out of the family's user data, and with a warning for each."""
        changed, warnings = dict[str, Any](), []
        if len(self.cluster_dns) > 1 and family not in (AmiFamily.AL2023, AmiFamily.CUSTOM):
            changed["cluster_dns"] = self.cluster_dns[:1]
            warnings.append(f"spec.kubelet.clusterDNS: {family} takes only the first address")
        if self.pods_per_core and family is AmiFamily.BOTTLEROCKET:
            changed["pods_per_core"] = 0
            warnings.append("spec.kubelet.podsPerCore: has no effect on Bottlerocket; use maxPods")
        return self.model_copy(update=changed) if changed else self, warnings

    @model_validator(mode="after")
    def _check(self) -> Self:
        for signal in sorted(self.eviction_soft.keys() ^ self.eviction_soft_grace_period.keys()):
            if signal in self.eviction_soft:
                raise FieldError("needs a matching evictionSoftGracePeriod", "evictionSoft", signal)
            raise FieldError("needs a matching evictionSoft", "evictionSoftGracePeriod", signal)
        high, low = self.image_gc_high_threshold_percent, self.image_gc_low_threshold_percent
        if high is not None and low is not None and high <= low:
            raise FieldError("must be above imageGCLowThresholdPercent", "imageGCHighThresholdPercent")
        return self
