"""EC2 filters and tag lists."""

import re
from collections.abc import Iterable, Mapping
from typing import Any


def where(name: str, *values: str) -> Any:
    return {"Name": name, "Values": list(values)}


def literal(value: str) -> str:
    """A filter value that matches itself, wildcards and backslashes included."""
    return re.sub(r"([*?\\])", r"\\\1", value)


def tag_filters(tags: Mapping[str, str]) -> list[Any]:
    return [
        where("tag-key", key) if value == "*" else where(f"tag:{key}", value) for key, value in tags.items()
    ]


def tag_list(tags: Mapping[str, str]) -> list[Any]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def tag_map(tags: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def has_keys(raw: Mapping[str, Any], wanted: Mapping[str, str]) -> bool:
    """EC2 may OR repeated `tag-key` filters, while a selector term needs all of its keys."""
    present = tag_map(raw.get("Tags", ()))
    return all(key in present for key, value in wanted.items() if value == "*")
