"""Where a value was written. Lines are found by reading the text again, so good input pays nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

FieldPath = Sequence[str | int]


@dataclass(frozen=True, slots=True)
class Source:
    """One top-level value: the `index`th document of `text`, which begins on `first_line` of its file."""

    text: str = field(repr=False)
    index: int = 0
    first_line: int = 1

    def line_of(self, path: FieldPath) -> int:
        """The line of the value at `path`, or of the nearest enclosing value that was written."""
        line = 0
        with suppress(yaml.YAMLError, StopIteration, UnicodeError):
            events: Iterator[Any] = yaml.parse(self.text, yaml.CSafeLoader)
            for _ in range(self.index + 1):
                next(event for event in events if isinstance(event, yaml.DocumentStartEvent))
            value = next(events)
            line = value.start_mark.line
            for step in path:
                start, value = next(child[1:] for child in _children(value, events) if child[0] == step)
                line = start.start_mark.line
        return self.first_line + line


def format_path(path: FieldPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".")


def _children(parent: Any, events: Iterator[Any]) -> Iterator[tuple[str | int | None, Any, Any]]:
    """Yield each child's key or index, its first event and its value's first event."""
    if not isinstance(parent, yaml.CollectionStartEvent):
        return
    for index, first in enumerate(events):
        if isinstance(first, yaml.CollectionEndEvent):
            return
        if isinstance(parent, yaml.MappingStartEvent):
            value = next(events)
            yield getattr(first, "value", None), first, value
        else:
            value = first
            yield index, first, value
        depth = int(isinstance(value, yaml.CollectionStartEvent))
        while depth:
            event = next(events)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
