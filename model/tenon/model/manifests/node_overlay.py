"""NodeOverlay: other prices and more resources for some instance types."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.manifests.metadata import LongNamedMetadata, read_metadata
from tenon.model.manifests.requirement import WrittenRequirement, requirement_warnings
from tenon.model.manifests.schema import (
    FieldError,
    Integer,
    LabelKey,
    QuantityText,
    Schema,
    Text,
    did_you_mean,
    matching,
    must,
    validated,
)
from tenon.model.quantity import CPU, MEMORY, PODS, STORAGE, Resources
from tenon.model.requirements import Requirement, all_match

_NUMBER = r"([0-9]{1,30}(\.[0-9]+)?|\.[0-9]+)"
_FROM_TYPES = labels.WELL_KNOWN - {labels.NODE_POOL, labels.NODE_CLASS}


@dataclass(frozen=True, slots=True)
class NodeOverlay:
    name: str
    requirements: tuple[Requirement, ...] = ()
    weight: int = 0
    # In US dollars an hour.
    price: float | None = None
    # As written: a signed amount, or a signed percentage.
    price_adjustment: str = ""
    capacity: Resources = field(default_factory=Resources)
    # About what was written and has no effect, each after its field's path.
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_document(cls, document: Document) -> "NodeOverlay":
        metadata = read_metadata(document, "karpenter.sh/v1alpha1", schema=LongNamedMetadata)
        spec = validated(OverlaySpec, document, "spec")
        return cls(
            name=metadata.name,
            requirements=tuple(requirement.parsed() for requirement in spec.requirements),
            weight=spec.weight,
            price=float(spec.price) if spec.price else None,
            price_adjustment=spec.price_adjustment,
            capacity=Resources.parse(spec.capacity),
            warnings=tuple(requirement_warnings(spec.requirements, "spec.requirements")),
        )

    @property
    def sets_price(self) -> bool:
        return self.price is not None or bool(self.price_adjustment)

    def priced(self, listed: float) -> float:
        """What an offering costs under this overlay, which must set a price."""
        if self.price is not None:
            return self.price
        change = float(self.price_adjustment.removesuffix("%"))
        if self.price_adjustment.endswith("%"):
            change *= listed / 100
        return max(0.0, round(listed + change, 9))

    def within(self, pool_labels: Mapping[str, str]) -> "NodeOverlay | None":
        """The overlay with only its requirements on types and offerings. None if it is for other pools."""
        on_pool = [requirement for requirement in self.requirements if requirement.key not in _FROM_TYPES]
        if not all_match(on_pool, pool_labels):
            return None
        on_types = tuple(requirement for requirement in self.requirements if requirement.key in _FROM_TYPES)
        return replace(self, requirements=on_types)


def _known(key: str) -> str:
    if key == labels.HOSTNAME:
        raise FieldError("an overlay is for instance types, and cannot choose one node")
    if labels.in_domain(key, "karpenter.sh", "karpenter.k8s.aws") and key not in labels.WELL_KNOWN:
        raise FieldError(f"{key} is not a label that Tenon knows" + did_you_mean(key, labels.WELL_KNOWN))
    return labels.ZONE if key == labels.EBS_ZONE else key


class _Requirement(WrittenRequirement):
    key: Annotated[LabelKey, AfterValidator(_known)]


_Resource = Annotated[
    Text,
    must(
        lambda name: labels.is_key(name) and name not in (CPU, MEMORY, STORAGE, PODS),
        "an extended resource, like example.com/device, or a size of hugepages",
    ),
]


class OverlaySpec(Schema):
    requirements: Annotated[tuple[_Requirement, ...], Field(max_length=100)] = ()
    weight: Annotated[Integer, Field(ge=1, le=10_000)] = 0
    price: Annotated[Text, matching(_NUMBER, "a price in US dollars an hour, like 0.25")] = ""
    price_adjustment: Annotated[
        Text, matching(f"[-+]{_NUMBER}%?", "a signed amount or percentage, like +0.05 or -10%")
    ] = ""
    capacity: Mapping[_Resource, QuantityText] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.price and self.price_adjustment:
            raise FieldError("cannot be set together with price", "priceAdjustment")
        return self
