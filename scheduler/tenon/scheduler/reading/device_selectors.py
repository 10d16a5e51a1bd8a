"""The part of CEL that device selectors mostly use: comparisons with a constant, joined by `&&`."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tenon.model.errors import InvalidInput
from tenon.model.quantity import parse_milli


class DeviceFacts(NamedTuple):
    driver: str
    # Both by `domain/name`. Capacities are in thousandths.
    attributes: dict[str, object]
    capacity: dict[str, int]


Test = Callable[[DeviceFacts], bool]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_SIGN = f"(?P<sign>{'|'.join(_COMPARISONS)})"
_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_CONSTANT = rf"(?:{_TEXT}|-?[0-9]{{1,19}}|true|false)"
_KEY = rf"\[(?P<domain>{_TEXT})\](?:\.(?P<name>\w+)|\[(?P<quoted>{_TEXT})\])"
_SUBJECT = rf"device\.(?:driver|attributes{_KEY})"
_QUANTITY = rf"\(quantity\((?P<amount>{_TEXT})\)\)"
_COMPARED = re.compile(rf"{_SUBJECT}(?:\s*{_SIGN}\s*(?P<constant>{_CONSTANT}))?")
_LISTED = re.compile(rf"{_SUBJECT}\s+in\s*\[\s*(?P<list>{_CONSTANT}(?:\s*,\s*{_CONSTANT})*)\s*\]")
_MEASURED = re.compile(rf"device\.capacity{_KEY}\.compareTo{_QUANTITY}\s*{_SIGN}\s*0")
_BOUNDED = re.compile(rf"device\.capacity{_KEY}\.is(?P<side>Greater|Less)Than{_QUANTITY}")


def parse_selector(expression: str) -> list[Test] | None:
    """The tests that a device must all pass, or None if the expression goes beyond this part of CEL."""
    tests = [_clause(clause.strip()) for clause in expression.split("&&")]
    return None if None in tests else list(filter(None, tests))


def _clause(text: str) -> Test | None:
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1].strip()
    if text in ("true", "false"):
        return lambda _: text == "true"
    if match := _COMPARED.fullmatch(text):
        return _attribute_test(_key(match), match["sign"] or "==", [match["constant"] or "true"])
    if match := _LISTED.fullmatch(text):
        return _attribute_test(_key(match), "==", re.findall(_CONSTANT, match["list"]))
    if match := _MEASURED.fullmatch(text):
        return _capacity_test(_key(match), match["sign"], match["amount"])
    if match := _BOUNDED.fullmatch(text):
        return _capacity_test(_key(match), ">" if match["side"] == "Greater" else "<", match["amount"])
    return None


def _key(match: re.Match[str]) -> str:
    """Empty for the driver."""
    return f"{match['domain'][1:-1]}/{match['name'] or match['quoted'][1:-1]}" if match["domain"] else ""


def _attribute_test(key: str, sign: str, written: list[str]) -> Test:
    compare, constants = _COMPARISONS[sign], list(map(_constant, written))

    def passes(device: DeviceFacts) -> bool:
        value = device.attributes.get(key) if key else device.driver
        return any(type(value) is type(constant) and compare(value, constant) for constant in constants)

    return passes


def _capacity_test(key: str, sign: str, written: str) -> Test | None:
    try:
        amount = parse_milli(written[1:-1])
    except InvalidInput:
        return None
    return lambda device: key in device.capacity and _COMPARISONS[sign](device.capacity[key], amount)


def _constant(text: str) -> object:
    if text in ("true", "false"):
        return text == "true"
    return text[1:-1] if text[0] in "\"'" else int(text)
