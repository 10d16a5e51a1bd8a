"""Whether a question needs the prices of Windows or of dedicated hardware, which most do not."""

from collections.abc import Iterable
from typing import NamedTuple

from tenon.model import labels
from tenon.model.documents import Document


class Platforms(NamedTuple):
    has_windows_nodes: bool = False
    # A Node is dedicated, or something that makes pods names the tenancy.
    has_dedicated: bool = False


def platforms_of(documents: Iterable[Document]) -> Platforms:
    """What is malformed is reported when it is read."""
    has_windows = has_dedicated = False
    for document in documents:
        if document.kind == "Node":
            own = _part(document.data, "metadata", "labels")
            has_windows |= _part(own, labels.OS) == "windows"
            has_dedicated |= _part(own, labels.TENANCY) == labels.DEDICATED
        elif document.kind == "Pod":
            spec = document.data.get("spec")
            selecting = (_part(spec, "nodeSelector"), _part(spec, "affinity", "nodeAffinity"))
            has_dedicated |= any(map(_names_tenancy, selecting))
        elif not has_dedicated:
            has_dedicated = _names_tenancy(document.data)
    return Platforms(has_windows, has_dedicated)


def _part(value: object, *path: str) -> object:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _names_tenancy(value: object) -> bool:
    """YAML's aliases can repeat one part without end, so each is looked into once."""
    waiting, seen = [value], set()
    while waiting:
        if (part := waiting.pop()) == labels.TENANCY:
            return True
        if isinstance(part, dict | list) and id(part) not in seen:
            seen.add(id(part))
            waiting += (*part, *part.values()) if isinstance(part, dict) else part
    return False
