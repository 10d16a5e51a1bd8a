"""Joins hardware, zones, images and prices into one class's view of the catalog.

A view has two layers. Its estimates last until the class, the region or the prices change. On top of them lie
shortages and what Nodes have reported, which change often and touch few types.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar, cast

from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import NodeClass
from tenon.model.pools.matching import about_types
from tenon.model.requirements import Requirement
from tenon.provider.catalog.describe import Describer, Sizing
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.labels import region_labels
from tenon.provider.catalog.market import Market
from tenon.provider.catalog.observed import ImageObservations, Observation
from tenon.provider.catalog.overlays import overlaid
from tenon.provider.catalog.selections import Selections, restocked
from tenon.provider.catalog.stock import Counts
from tenon.provider.catalog.unavailable import ANY, Shortages
from tenon.provider.classes.images import Image, image_for

T = TypeVar("T", bound=Hashable)

NO_PRICE = "it has no price"

_UNOBSERVED = Observation()


class ViewInputs(NamedTuple):
    """All that a view's estimates follow from."""

    market: Market
    node_class: NodeClass
    # None to take it that every type has an image.
    images: tuple[Image, ...] | None
    sizing: Sizing
    selections: Selections = Selections()


class Estimates:
    """The types as they are until a Node or a shortage says otherwise. Each is made when first asked for."""

    def __init__(self, inputs: ViewInputs) -> None:
        self.inputs = inputs
        market, family = inputs.market, inputs.node_class.family
        self.labels: Mapping[str, Labels] = region_labels(
            market.region, family, inputs.sizing.region, market.tenancy
        )
        self._describer = Describer(inputs.node_class, inputs.sizing)
        self._types: dict[str, InstanceType] = {}

    def named(self, name: str) -> InstanceType:
        return self._types.get(name) or self._types.setdefault(name, self.build(name, _UNOBSERVED))

    def image_of(self, name: str) -> Image | None:
        return image_for(self.inputs.images or (), self.labels[name])

    def build(self, name: str, observation: Observation) -> InstanceType:
        market, selections = self.inputs.market, self.inputs.selections
        hardware = market.region.hardware[name]
        capacity, allocatable, unsuitable, volumes = self._describer.size(hardware, observation)
        unsuitable = unsuitable or selections.lack(hardware)
        if not unsuitable and self.inputs.images is not None and not self.image_of(name):
            unsuitable = "none of the class's images suits it"
        if (offerings := selections.offerings(market, hardware, not unsuitable)) is None:
            offerings, unsuitable = (), NO_PRICE
        found = InstanceType(
            name, self.labels[name], _shared(capacity), _shared(allocatable), offerings, unsuitable, volumes
        )
        return overlaid(found, hardware, self.inputs.node_class.overlays)


@lru_cache(maxsize=12_000, typed=True)
def _first_equal(value: Hashable) -> Hashable:
    return value


def _shared(value: T) -> T:
    """Many types have equal amounts, in one class and across classes. A miss costs only memory."""
    return cast(T, _first_equal(value))


class Corrections(NamedTuple):
    """What a view lays over its estimates."""

    # By image id.
    observed: Mapping[str, ImageObservations]
    shortages: Shortages
    full_zones: frozenset[str]
    counts: Counts = FrozenMap()


class ViewChange(NamedTuple):
    """The names of the types that may differ between two views."""

    # In their amounts, and so in whether they suit the class.
    resized: set[str]
    # In which of their offerings are available.
    restocked: set[str]


@dataclass(frozen=True, eq=False)
class View:
    """The instance types as one class sees them.

    It is the same object for as long as nothing in it changes, so it is a cheap cache key.
    """

    estimates: Estimates
    corrections: Corrections
    # None if this view has no shortages.
    _before_shortages: "View | None" = None
    _corrected: dict[str, InstanceType] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, inputs: ViewInputs, corrections: Corrections, earlier: "View | None") -> "View":
        """The view of these inputs, with as much of `earlier` as still holds."""
        observed_only = Corrections(corrections.observed, Shortages(), frozenset())
        if earlier is None or earlier.estimates.inputs != inputs:
            base = cls(Estimates(inputs), observed_only)
        elif earlier.corrections == corrections:
            return earlier
        elif earlier.corrections.observed == corrections.observed:
            base = earlier.without_shortages
        else:
            base = cls(earlier.estimates, observed_only)
        return base if corrections == observed_only else cls(base.estimates, corrections, base)

    @property
    def without_shortages(self) -> "View":
        """It stays the same object while shortages come and go."""
        return self._before_shortages or self

    @cached_property
    def types(self) -> tuple[InstanceType, ...]:
        return tuple(map(self.named, self.estimates.labels))

    @property
    def offering_keys(self) -> tuple[str, ...]:
        inputs = self.estimates.inputs
        return (*inputs.market.offering_keys, *inputs.selections.offering_keys)

    @property
    def hardware(self) -> Mapping[str, Hardware]:
        return self.estimates.inputs.market.region.hardware

    def named(self, name: str) -> InstanceType:
        if name not in self._touched:
            return self.estimates.named(name)
        return self._corrected.get(name) or self._corrected.setdefault(name, self._correct(name))

    def meeting(self, requirements: Sequence[Requirement]) -> list[InstanceType]:
        """The types whose own labels meet the requirements. Unlike `types`, this builds no others."""
        labels = self.estimates.labels
        names: Collection[str] = labels
        for requirement in about_types(requirements, self.offering_keys):
            values = {name: labels[name].get(requirement.key) for name in names}
            allowed = set(filter(requirement.allows, set(values.values())))
            names = [name for name, value in values.items() if value in allowed]
        return list(map(self.named, names))

    def change_since(self, earlier: "View") -> ViewChange | None:
        """None if anything at all may differ."""
        if earlier.estimates is not self.estimates:
            return None
        now, then = self.corrections, earlier.corrections
        resized: set[str] = set()
        for image_id, observed in now.observed.items():
            resized |= observed.types_changed_since(then.observed[image_id])
        changed = {pool.instance_type for pool in now.shortages.pools ^ then.shortages.pools}
        changed |= now.shortages.types_changed_since(then.shortages)
        if ANY in changed or now.full_zones != then.full_zones:
            changed = set(self.hardware)
        if now.counts != then.counts:
            changed.update(self._counted)
        return ViewChange(resized & self.hardware.keys(), changed)

    @property
    def _counted(self) -> Collection[str]:
        reservations, group = self.estimates.inputs.selections
        return self.hardware if group else {own.instance_type for own in reservations} & self.hardware.keys()

    @cached_property
    def _touched(self) -> Collection[str]:
        observed, shortages, full_zones, counts = self.corrections
        if full_zones or ANY in shortages.types:
            return self.estimates.labels
        reported = (by_type for on_image in observed.values() for by_type in on_image)
        return shortages.types.union(self._counted if counts else (), *reported)

    def _correct(self, name: str) -> InstanceType:
        observed, shortages, full_zones, counts = self.corrections
        image = self.estimates.image_of(name)
        observation = observed[image.id].of(name) if image else _UNOBSERVED
        found = (
            self.estimates.named(name)
            if observation == _UNOBSERVED
            else self.estimates.build(name, observation)
        )
        offerings = tuple(
            replace(offering, exhausted=True, available=False)
            if offering.zone in full_zones or shortages.covers(name, offering)
            else offering
            for offering in (restocked(found.offerings, counts) if counts else found.offerings)
        )
        return found.with_offerings(tuple(shortages.advised(name, offering) for offering in offerings))
