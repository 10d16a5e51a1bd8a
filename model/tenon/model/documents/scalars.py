"""What an unquoted YAML scalar means.

YAML 1.1 reads `1.10` as 1.1, `no` as false and `010` as 8, which silently changes labels and ids. Here a
scalar becomes a number or a boolean only if it would print back the same. Anything else stays the text that
was written, and the field that reads it says, through the functions below, what it has to be.
"""

import re

from tenon.model.errors import InvalidInput

_CONSTANTS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(
    ("false", "no", "n", "off"), False
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]{1,15}")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]+")
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(\.0*)?")
_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", type(None): "null", bool: "true or false"}


class LeadingZero(str):
    """Unquoted digits such as `010`: good text, but as a number kubectl reads 8 where people read 10."""

    __slots__ = ()


def resolve(text: str) -> object:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text[0] not in "+-0123456789":
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return LeadingZero(text) if _LEADING_ZERO.fullmatch(text) else text


def describe(value: object) -> str:
    """Name the value's kind but not its content, which may be a secret."""
    return _KINDS.get(type(value)) or ("text" if isinstance(value, str) else "a number")


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | float):
        return str(value)
    raise InvalidInput(f"expected text, not {describe(value)}")


def as_boolean(value: object) -> bool:
    found = _BOOLEANS.get(value.lower()) if isinstance(value, str) else value
    if not isinstance(found, bool):
        raise InvalidInput(f"expected true or false, not {describe(value)}")
    return found


def as_integer(value: object) -> int:
    refuse_octal(value)
    whole = _WHOLE.fullmatch(str(value)) if isinstance(value, str | int | float) else None
    if not whole:
        shown = repr(str(value)[:24]) if isinstance(value, str | int | float) else describe(value)
        raise InvalidInput(f"expected a whole number, not {shown}")
    return int(whole[1])


def refuse_octal(value: object) -> None:
    if isinstance(value, LeadingZero) and len(value.lstrip("+-0")) > 1:
        raise InvalidInput(f"{value[:24]} could be octal or decimal; write it without the leading zero")
