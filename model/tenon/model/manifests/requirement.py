"""A requirement as pools and overlays write it."""

from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import model_validator

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.manifests.schema import FieldError, LabelKey, LabelValue, Schema, Text
from tenon.model.requirements import Operator, Requirement

_WITHOUT_VALUES = (Operator.EXISTS, Operator.DOES_NOT_EXIST)


class WrittenRequirement(Schema):
    key: LabelKey
    operator: Text
    values: tuple[LabelValue, ...] = ()

    def least_values(self) -> int:
        return 0

    def parsed(self) -> Requirement:
        values = () if self.operator in _WITHOUT_VALUES else self.values
        return Requirement.parse(self.key, self.operator, values, self.least_values()).with_current_key()

    @property
    def unknown_values(self) -> list[str]:
        is_listed = self.key == labels.CAPACITY_TYPE and self.operator == Operator.IN
        return [value for value in self.values if is_listed and value not in labels.CAPACITY_TYPES]

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            self.parsed()
        except InvalidInput as error:
            raise FieldError(error.problem, error.field) from None
        return self


def requirement_warnings(requirements: Sequence[WrittenRequirement], path: str) -> Iterator[str]:
    for index, own in enumerate(requirements):
        if own.values and own.operator in _WITHOUT_VALUES:
            yield f"{path}[{index}].values: {own.operator} has no use for them"
        for value in own.unknown_values:
            yield f"{path}[{index}].values: {value!r} is not on-demand, spot or reserved, and matches nothing"
