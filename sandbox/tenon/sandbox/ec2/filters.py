"""EC2's `Filters` and id lists."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from tenon.sandbox.service import AwsError, Record

_Item = TypeVar("_Item")
# How each filter name reads an item: as one value, or as a list of which any may match.
Fields = Mapping[str, Callable[[_Item], object]]

_MOST_VALUES, _LONGEST_VALUE = 200, 255
_WILDCARDS = {"*": ".*", "?": "."}


def matcher(
    params: Record,
    fields: Fields[_Item],
    tags: Callable[[_Item], Mapping[str, str]] | None = None,
) -> Callable[[_Item], bool]:
    """Filters are ANDed, and the values of one filter ORed."""
    filters = params.get("Filters", ())
    values = [value for entry in filters for value in entry.get("Values", ())]
    if any(len(value) > _LONGEST_VALUE for value in values):
        raise AwsError("FilterLimitExceeded", f"A filter value has at most {_LONGEST_VALUE} characters.")
    if len(values) > _MOST_VALUES:
        raise AwsError("FilterLimitExceeded", f"A call takes at most {_MOST_VALUES} filter values.")
    tests = [
        (_reader(entry.get("Name", ""), fields, tags), _pattern(entry.get("Values", ()))) for entry in filters
    ]
    return lambda item: all(_matches(pattern, read(item)) for read, pattern in tests)


def pick(items: Mapping[str, _Item], ids: Iterable[str] | None, code: str) -> list[_Item]:
    """The named items, or all of them. One unknown id fails the whole call."""
    if not ids:
        return list(items.values())
    if missing := [name for name in ids if name not in items]:
        raise AwsError(code, f"The ID '{', '.join(missing)}' does not exist")
    return [items[name] for name in dict.fromkeys(ids)]


def _reader(
    name: str, fields: Fields[_Item], tags: Callable[[_Item], Mapping[str, str]] | None
) -> Callable[[_Item], object]:
    if name in fields:
        return fields[name]
    if tags and name == "tag-key":
        return lambda item: list(tags(item))
    if tags and name.startswith("tag:"):
        key = name.removeprefix("tag:")
        return lambda item: tags(item).get(key)
    raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    def translate(token: re.Match[str]) -> str:
        return _WILDCARDS.get(token[0]) or re.escape(token[0][-1])

    choices = [re.sub(r"\\[*?\\]|\W", translate, value) for value in values]
    return re.compile("|".join(choices) if choices else "(?!)", re.DOTALL)


def _matches(pattern: re.Pattern[str], value: object) -> bool:
    if isinstance(value, str):
        return pattern.fullmatch(value) is not None
    if isinstance(value, list):
        return any(_matches(pattern, item) for item in value)
    return value is not None and _matches(pattern, str(value).lower())
