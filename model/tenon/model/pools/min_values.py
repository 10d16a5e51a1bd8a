"""`minValues`: a launch must leave EC2 a choice among that many values of a label."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from tenon.model import labels
from tenon.model.instance_types import InstanceType, offering_keys
from tenon.model.requirements import Requirement


def with_min_values(requirements: Iterable[Requirement], offered: Container[str]) -> list[Requirement]:
    """The requirements whose `minValues` restricts a launch. `offered` holds the offerings' label keys."""
    # A custom label's value is chosen before the launch, so EC2 is offered no choice of it.
    return [
        requirement
        for requirement in requirements
        if requirement.min_values and not labels.is_custom(requirement.key, offered)
    ]


def label_values(types: Iterable[InstanceType], key: str) -> set[str]:
    """The values that the types and their offerings have for a label."""
    values = set()
    for instance_type in types:
        values.add(instance_type.labels.get(key))
        values.update(offering.labels.get(key) for offering in instance_type.offerings)
    return {value for value in values if value is not None}


def without_min_values(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    return tuple(replace(own, min_values=0) if own.min_values else own for own in requirements)


def attainable(types: Sequence[InstanceType], requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    """With each `minValues` lowered to what a fleet of the types can have, be it spot or on-demand."""
    fleets = [
        [
            kind.with_offerings(offerings)
            for kind in types
            if (offerings := tuple(own for own in kind.offerings if own.capacity_type == bought))
        ]
        for bought in (labels.SPOT, labels.ON_DEMAND)
    ]

    def lowered(own: Requirement) -> Requirement:
        counts = (len(label_values(fleet, own.key)) for fleet in fleets if fleet)
        return replace(own, min_values=min([own.min_values, *counts]))

    return tuple(lowered(own) if own.min_values else own for own in requirements)


def unmet_min_values(types: Sequence[InstanceType], requirements: Iterable[Requirement]) -> str:
    """Says which `minValues` the types have too few values for. Empty if they meet them all."""
    asked = [requirement for requirement in requirements if requirement.min_values]
    # A reservation has one type, and EC2 is sure to have it.
    if asked and {own.is_prepaid for kind in types for own in kind.offerings} == {True}:
        return ""
    for requirement in with_min_values(asked, offering_keys(types) if asked else ()):
        key, least = requirement.key, requirement.min_values
        if (found := len(label_values(types, key))) < least:
            return f"{key} has minValues {least}, and only {found} can be had"
    return ""
