"""What every manifest type shares: frozen values, field types, and errors that name the field."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.documents.scalars import as_boolean, as_integer, as_text, refuse_octal
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.quantity import parse_milli

S = TypeVar("S", bound="Schema")
T = TypeVar("T")


class FieldError(ValueError):
    """Raised by validators. `path` leads from the value being checked to the part that is wrong."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path


def did_you_mean(text: str, known: Iterable[str]) -> str:
    """A clause to append to an error, or nothing if no known spelling is close."""
    meant = labels.suggestion(text[:320], known)
    return f"; did you mean {meant}?" if meant else ""


class Schema(BaseModel):
    """A frozen part of a manifest. Fields are snake case here and camel case there."""

    # The hash sits in a slot so that copies and pickles, where it would be wrong, leave it behind.
    __slots__ = ("_hash",)

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        hide_input_in_errors=True,
        defer_build=True,
    )

    # Fields that Karpenter has and Tenon will not pretend to honour, each with what to do about it.
    unsupported: ClassVar[Mapping[str, str]] = {}

    def __hash__(self) -> int:
        cached: int | None = getattr(self, "_hash", None)
        if cached is None:
            cached = hash(tuple(self.__dict__.values()))
            object.__setattr__(self, "_hash", cached)
        return cached

    def __eq__(self, other: object) -> bool:
        return self is other or (type(self) is type(other) and self.__dict__ == other.__dict__)

    @classmethod
    def spellings(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Refuse fields that are not this type's own."""
        known = cls.spellings()
        for key, value in given.items():
            if key in cls.unsupported and value not in ([], {}):
                raise FieldError(f"not supported: {cls.unsupported[key]}", key)
            if key not in known and key not in cls.unsupported:
                raise FieldError("unknown field" + did_you_mean(key, [*known, *cls.unsupported]), key)
        return {key: value for key, value in given.items() if key in known}

    @model_validator(mode="before")
    @classmethod
    def _read_mapping(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        # As in Kubernetes, null stands for unset.
        return cls.prepare({str(key): value for key, value in given.items() if value is not None})


def validated(schema: type[S], document: Document, *path: str) -> S:
    """Check the part of the document at `path`. The first fault becomes an InvalidInput."""
    given: Any = document.data
    for step in path:
        given = given.get(step)
    if given is None:
        raise document.error(path, "required")
    try:
        return schema.model_validate(given)
    except ValidationError as invalid:
        fault = invalid.errors(include_input=False, include_url=False)[0]
    # Raised out here so that pydantic's error, which holds the input, is not even its context.
    cause = fault.get("ctx", {}).get("error")
    inner = cause.path if isinstance(cause, FieldError) else ()
    raise document.error([*path, *(step for step in fault["loc"] if step != "[key]"), *inner], _words(fault))


_PROBLEMS = {
    "missing": "required",
    "model_type": "expected a mapping",
    "dict_type": "expected a mapping",
    "tuple_type": "expected a list",
    "value_error": "{error}",
    "too_short": "needs at least {min_length}",
    "too_long": "may have at most {max_length} entries",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
}


def _words(fault: ErrorDetails) -> str:
    template = _PROBLEMS.get(fault["type"])
    return template.format(**fault.get("ctx", {})) if template else fault["msg"]


def canonical(value: Any) -> Any:
    """The value with lists sorted and empty members dropped, so that only its meaning is left."""
    if isinstance(value, Mapping):
        members = ((key, canonical(member)) for key, member in sorted(value.items()))
        return {key: member for key, member in members if member not in (None, {}, [])}
    if isinstance(value, list | tuple):
        return sorted(map(canonical, value), key=json.dumps)
    return value


def exactly_one(given: Schema, *names: str) -> None:
    if sum(bool(getattr(given, name)) for name in names) != 1:
        raise FieldError(f"needs exactly one of {', '.join(map(to_camel, names))}")


def first_repeat(values: Sequence[Hashable]) -> int | None:
    firsts: dict[Hashable, int] = {}
    return next(
        (index for index, value in enumerate(values) if firsts.setdefault(value, index) != index), None
    )


def read(reader: Callable[[object], T], value: object, *path: str | int) -> T:
    """Apply one of the readers that raise InvalidInput, as a validator."""
    try:
        return reader(value)
    except InvalidInput as error:
        raise FieldError(error.problem, *path) from None


def _text(value: object) -> str:
    text = read(as_text, value)
    if re.search("[\0\ud800-\udfff]", text):
        raise FieldError("holds a character that is not text")
    return str(text)


def must(holds: Callable[[str], object], expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not holds(text):
            raise FieldError(f"{text[:80]!r} is not {expected}")
        return text

    return AfterValidator(check)


def matching(pattern: str, expected: str) -> AfterValidator:
    return must(re.compile(pattern).fullmatch, expected)


def milli(value: object) -> int:
    read(refuse_octal, value)
    return read(parse_milli, value)


def _quantity(value: object) -> str:
    milli(value)
    return str(value).strip()


frozen = AfterValidator(lambda mapping: FrozenMap(sorted(mapping.items())))

# For a CRD: the field is a number or a text.
untyped = WithJsonSchema({})

Text = Annotated[str, BeforeValidator(_text)]
Flag = Annotated[bool, BeforeValidator(partial(read, as_boolean))]
Integer = Annotated[int, BeforeValidator(partial(read, as_integer))]
Count = Annotated[Integer, Field(ge=0, le=2**31 - 1)]
QuantityText = Annotated[str, BeforeValidator(_quantity), untyped]
TextMap = Annotated[Mapping[Text, Text], frozen]
LabelKey = Annotated[Text, must(labels.is_key, "a valid label key")]
LabelValue = Annotated[
    Text, must(labels.is_value, "a valid label value: up to 63 letters, digits, '-', '_' and '.'")
]
