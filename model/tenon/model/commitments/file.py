"""Reads the `--commitments` file."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tenon.model.commitments.kinds import Commitments, Reservation, SavingsPlan
from tenon.model.commitments.sizes import family_of
from tenon.model.documents import Document, decode
from tenon.model.documents.from_yaml import read_yaml
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.manifests.schema import Count, FieldError, Schema, Text, frozen, matching, validated

_DECIMAL = r"[0-9]{1,9}\.?[0-9]*|\.[0-9]+"


def _dollars(value: object) -> float:
    number = re.fullmatch(rf"\$?({_DECIMAL})", str(value))
    if not number or float(number[1]) < 1e-6:
        raise FieldError(f"{str(value)[:40]!r} is not dollars above zero, such as 0.096")
    return float(number[1])


def _share(value: object) -> float:
    """The sign is required, since 0.3 could mean 30% or 0.3%."""
    number = re.fullmatch(rf"({_DECIMAL}) ?%", str(value))
    if not number or float(number[1]) >= 100:
        raise FieldError(f"{str(value)[:40]!r} is not a percentage below 100, such as 27%")
    return float(number[1]) / 100


def _moment(value: object) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        problem = f"{str(value)[:40]!r} is not a date such as 2028-03-31, or 2028-03-31T14:00:00Z"
        raise FieldError(problem) from None


_Dollars = Annotated[float, BeforeValidator(_dollars)]
_End = Annotated[
    datetime, BeforeValidator(_moment), AfterValidator(lambda end: end.replace(tzinfo=end.tzinfo or UTC))
]
_Type = Annotated[Text, matching(r"[a-z][a-z0-9-]*\.[a-z0-9-]+", "an instance type, such as m5.large")]
_Family = Annotated[Text, matching(r"[a-z][a-z0-9-]*", "an instance family, such as m5")]
_Zone = Annotated[Text, matching(r"[a-z]+(-[a-z]+)+-[0-9]+[a-z0-9-]*[a-z]", "a zone, such as us-east-1a")]


class _SavingsPlan(Schema):
    name: Text = ""
    type: Literal["Compute", "EC2Instance"]
    hourly_commitment: _Dollars
    discount: Annotated[float, BeforeValidator(_share)] | None = None
    rates: Annotated[Mapping[_Type, _Dollars], frozen] = FrozenMap()
    family: _Family = ""
    end: _End | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.discount is None and not self.rates:
            raise FieldError("required, unless there are rates", "discount")
        if self.type == "Compute" and self.family:
            raise FieldError("a Compute plan covers every family; remove this, or use EC2Instance", "family")
        if self.type == "EC2Instance" and not self.family:
            raise FieldError("required for an EC2Instance plan", "family")
        for name in self.rates:
            if self.family and family_of(name) != self.family:
                raise FieldError(f"is not of the family {self.family}", "rates", name)
        return self

    def commitment(self) -> SavingsPlan:
        name = self.name or f"{self.family or self.type} Savings Plan"
        rates = FrozenMap(self.rates)
        return SavingsPlan(name, self.hourly_commitment, self.discount, rates, self.family, self.end)


class _ReservedInstances(Schema):
    name: Text = ""
    instance_type: _Type
    count: Annotated[Count, Field(ge=1)]
    hourly_price: _Dollars
    zone: _Zone = ""
    end: _End | None = None

    def commitment(self) -> Reservation:
        name = self.name or f"{self.count} x {self.instance_type} in {self.zone or 'any zone'}"
        price = self.count * self.hourly_price
        return Reservation(name, self.instance_type, self.count, price, self.zone, self.end)


class _File(Schema):
    savings_plans: tuple[_SavingsPlan, ...] = ()
    reserved_instances: tuple[_ReservedInstances, ...] = ()


def parse_commitments(content: bytes, file: str) -> Commitments:
    found: Commitments = ()
    for value, source in read_yaml(decode(content, file), file):
        if isinstance(value, dict):
            given = validated(_File, Document(value, file, source))
            found += tuple(entry.commitment() for entry in given.reserved_instances)
            found += tuple(entry.commitment() for entry in given.savings_plans)
        elif value is not None:
            problem = "expected a mapping with savingsPlans or reservedInstances"
            raise InvalidInput(problem, file=file, line=source.line_of(()))
    if not found:
        raise InvalidInput("holds no savingsPlans and no reservedInstances", file=file)
    return found
