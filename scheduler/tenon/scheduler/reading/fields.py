"""Typed access to one mapping of an object. As in Kubernetes, null stands for unset."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from tenon.model.documents import Document
from tenon.model.documents.scalars import as_boolean, as_integer, as_text, describe, refuse_octal
from tenon.model.documents.source import format_path
from tenon.model.errors import InvalidInput
from tenon.model.frozen import Labels
from tenon.model.quantity import parse_milli
from tenon.scheduler.reading.notes import Notes

T = TypeVar("T")
Step = str | int

INT32 = 2**31 - 1
_ABSENT: dict[str, Any] = {}


class Fields:
    """Every method that reads a field raises an `InvalidInput` that says where the field was written."""

    __slots__ = ("_document", "_notes", "_path", "data")

    def __init__(
        self, data: dict[str, Any], path: tuple[Step, ...], document: Document, notes: Notes
    ) -> None:
        self.data, self._path, self._document, self._notes = data, path, document, notes

    def has(self, key: str) -> bool:
        return self.data.get(key) is not None

    def error(self, problem: str, *steps: Step) -> InvalidInput:
        return self._document.error((*self._path, *steps), problem)

    def place(self) -> str:
        return f"{self._document.file}:{self._document.line_of(self._path)}"

    def only(self, keys: Collection[str]) -> "Fields":
        kept = {key: self.data[key] for key in keys if key in self.data}
        return Fields(kept, self._path, self._document, self._notes)

    def without_items(self, key: str, names: Collection[str]) -> "Fields":
        """The others keep their places in the list, for errors' sake."""
        kept = [
            None if type(item) is dict and str(item.get("name")) in names else item
            for item in self._list(key)
        ]
        return Fields(self.data | {key: kept}, self._path, self._document, self._notes)

    def child(self, key: str) -> "Fields":
        value = self.data.get(key)
        if value is None:
            value = _ABSENT
        elif type(value) is not dict:
            raise self.error(f"expected a mapping, not {describe(value)}", key)
        return Fields(value, (*self._path, key), self._document, self._notes)

    def children(self, key: str) -> list["Fields"]:
        found = []
        for index, item in enumerate(self._list(key)):
            if type(item) is dict:
                found.append(Fields(item, (*self._path, key, index), self._document, self._notes))
            elif item is not None:
                raise self.error(f"expected a mapping, not {describe(item)}", key, index)
        return found

    def text(self, key: str, default: str = "") -> str:
        value = self.data.get(key)
        if type(value) is str:
            return value or default
        return default if value is None else self._convert(as_text, value, key)

    def required_text(self, key: str) -> str:
        if text := self.text(key):
            return text
        raise self.error("required", key)

    def choice(self, key: str, allowed: Collection[str], default: str = "") -> str:
        text = self.text(key, default)
        if text not in allowed:
            raise self.error(f"must be one of {', '.join(filter(None, allowed))}", key)
        return text

    def integer(self, key: str, default: int = 0, least: int = 0, most: int = INT32) -> int:
        value = self.data.get(key)
        number = default if value is None else self._convert(as_integer, value, key)
        if not least <= number <= most:
            raise self.error(f"must be from {least:,} to {most:,}", key)
        return number

    def time(self, key: str) -> datetime | None:
        if not (text := self.text(key)):
            return None
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise self.error("expected a time such as 2026-01-31T12:00:00Z", key) from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    def flag(self, key: str) -> bool:
        return self.has(key) and self._convert(as_boolean, self.data[key], key)

    def texts(self, key: str) -> list[str]:
        return [self._convert(_text_or_empty, item, key, index) for index, item in enumerate(self._list(key))]

    def labels(self, key: str) -> Labels:
        labels = self.child(key).data
        if all(type(value) is str for value in labels.values()):
            return Labels(labels)
        return Labels({name: self._convert(_text_or_empty, labels[name], key, name) for name in labels})

    def quantity(self, key: str) -> int:
        """In thousandths."""
        return self._convert(_milli, self.data.get(key), key)

    def quantities(self, key: str) -> dict[str, int]:
        """In thousandths, since Kubernetes adds first and rounds afterwards."""
        if self.data.get(key) is None:
            return {}
        return {name: self._convert(_milli, value, key, name) for name, value in self.child(key).data.items()}

    def check_spelling(self, known: frozenset[str]) -> None:
        """Warn of keys that are nearly one of `known`. Others may be fields that placement does not need."""
        for key in self.data:
            if key not in known and (meant := _meant(key, known)):
                text = (
                    f"{format_path((*self._path, key))} is not a field, and is ignored; did you mean {meant}?"
                )
                self._notes.add(f"{self._document.kind}/{self._document.name}", text)

    def check_placing(self, elsewhere: frozenset[str]) -> None:
        """Warn of keys that belong at another depth, as one slip of indentation makes."""
        for key in elsewhere.intersection(self.data):
            text = f"{format_path((*self._path, key))} is not a field, and is ignored; check its indentation"
            self._notes.add(f"{self._document.kind}/{self._document.name}", text)

    def _list(self, key: str) -> Collection[Any]:
        value = self.data.get(key)
        if value is None:
            return ()
        if type(value) is not list:
            raise self.error(f"expected a list, not {describe(value)}", key)
        return value

    def _convert(self, convert: Callable[[object], T], value: object, *steps: Step) -> T:
        try:
            return convert(value)
        except InvalidInput as error:
            raise self.error(error.problem, *steps) from None


def _text_or_empty(value: object) -> str:
    return "" if value is None else as_text(value)


def _milli(value: object) -> int:
    if type(value) is str:
        return parse_milli(value)
    refuse_octal(value)
    return 0 if value is None else parse_milli(value)


@lru_cache(maxsize=4096)
def _meant(key: str, known: frozenset[str]) -> str | None:
    spellings = {word.lower(): word for word in sorted(known)}
    close = get_close_matches(key[:100].lower(), spellings, n=1, cutoff=0.85)
    return spellings[close[0]] if close else None
