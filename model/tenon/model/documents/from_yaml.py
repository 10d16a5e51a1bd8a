"""Reads YAML, building values directly from libyaml's events.

PyYAML's own loaders build a node tree first, which is several times slower, recurse in C until the stack
overflows, and know no bound on aliases.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import (
    AliasEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from tenon.model.documents import limits
from tenon.model.documents.scalars import resolve
from tenon.model.documents.source import Source, format_path
from tenon.model.errors import InvalidInput

REPEATED_KEY = "the key is given twice with different values"

_MERGE = "<<"
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_TEMPLATE = re.compile(r"\{\{.*\}\}")
_OPENS_LIKE_JSON = re.compile(r'[\s\[]*\{\s*"')
# Stand-ins for the key under which the next value goes.
_NEEDS_KEY: Any = object()
_IN_LIST: Any = object()


class _Anchored(NamedTuple):
    value: object
    size: int
    height: int


def read_yaml(text: str, file: str) -> Iterator[tuple[object, Source]]:
    try:
        for index, value in enumerate(_Reader(text, file).documents()):
            yield value, Source(text, index)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or a key without a colon is only noticed further on.
        scanning = (error.context or "").startswith("while scanning a")
        mark = error.context_mark if scanning else error.problem_mark
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise _syntax_error(text, file, mark.line + 1 if mark else 0, problem) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise _syntax_error(text, file, line, error.reason) from None


def _syntax_error(text: str, file: str, line: int, problem: str) -> InvalidInput:
    if "nesting depth" in problem:
        return InvalidInput(limits.TOO_DEEP, file=file, line=line)
    lines = text.split("\n", line)[:line]
    written = "".join(lines[line - 1 :])[:1000]
    if _TEMPLATE.search(written):
        problem = "this looks like a template; render it first, for instance with `helm template`"
    elif "\t" in written[: len(written) - len(written.lstrip())]:
        problem = "indent with spaces, not tabs"
    elif written.startswith("```"):
        problem = "remove the Markdown fence around it"
    elif any(":\xa0" in nearby for nearby in lines[-2:]):
        # The key runs on into the next line, where the fault is noticed.
        problem = "a no-break space follows a colon on this line or the one before; use a plain space"
    expected = "JSON or YAML" if _OPENS_LIKE_JSON.match(text) else "YAML"
    return InvalidInput(f"not valid {expected}: {problem}", file=file, line=line)


class _Reader:
    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._anchors: dict[str, _Anchored] = {}
        self._measured: dict[int, _Anchored] = {}
        self._alias_budget = limits.ALIAS_ALLOWANCE + limits.ALIAS_VALUES_PER_CHARACTER * len(text)
        # The collections that enclose the one being filled: each with its pending key and the child's anchor.
        self._open: list[tuple[Any, Any, str | None]] = []

    def documents(self) -> Iterator[object]:
        """One flat loop, since it runs a million times for a large file."""
        enclosing = self._open
        # Remembering scalars is faster than resolving them, and makes equal strings share memory.
        keys: dict[str, str] = {}
        plain: dict[str, object] = {}
        current: Any = []
        key: Any = _IN_LIST
        event: Any
        for event in iter(yaml.CSafeLoader(self._text).get_event, None):
            kind = type(event)
            if kind is ScalarEvent:
                value = event.value
                if key is _NEEDS_KEY:
                    key = keys.setdefault(value, value)
                    if event.anchor:
                        self._remember(event.anchor, value)
                    continue
                if not event.style and event.tag not in _TEXT_TAGS:
                    value = plain[value] if value in plain else plain.setdefault(value, resolve(value))
                if event.anchor:
                    self._remember(event.anchor, value)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if key is _NEEDS_KEY or len(enclosing) >= limits.MAX_DEPTH:
                    raise self._misplaced_collection(event, key)
                enclosing.append((current, key, event.anchor))
                current, key = ({}, _NEEDS_KEY) if kind is MappingStartEvent else ([], _IN_LIST)
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value = self._merged(current) if kind is MappingEndEvent and _MERGE in current else current
                current, key, anchor = enclosing.pop()
                if anchor:
                    self._remember(anchor, value)
            elif kind is AliasEvent:
                value = self._recall(event, key)
                if key is _NEEDS_KEY:
                    key = str(value)
                    continue
            else:
                if kind is DocumentEndEvent:
                    yield current.pop()
                continue
            if key is _IN_LIST:
                current.append(value)
                continue
            if key == _MERGE:
                value = [*current.get(key, ()), *self._merge_sources(event, value)]
            elif key in current:
                self._check_repeat(event, key, current[key], value)
            current[key] = value
            key = _NEEDS_KEY

    def _misplaced_collection(self, event: Any, key: Any) -> InvalidInput:
        line = event.start_mark.line + 1
        if key is _NEEDS_KEY:
            return _syntax_error(self._text, self._file, line, "a key must be text")
        return InvalidInput(limits.TOO_DEEP, file=self._file, line=line)

    def _check_repeat(self, event: Any, key: str, first: object, second: object) -> None:
        # Helm charts often repeat a label. That is harmless while both agree.
        if first != second:
            hint = "; is a `---` missing between two objects?" if len(self._open) == 1 else ""
            raise self._error(event, key, REPEATED_KEY + hint)

    def _merge_sources(self, event: Any, value: object) -> list[Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._error(event, _MERGE, "only mappings can be merged")
        return sources

    @staticmethod
    def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
        """The mapping's own keys win, then those of the earlier sources."""
        sources = [*reversed(mapping.pop(_MERGE)), mapping]
        return {key: value for source in sources for key, value in source.items()}

    def _remember(self, anchor: str, value: object) -> None:
        self._anchors[anchor] = self._measure(value)

    def _measure(self, value: object) -> _Anchored:
        """Count the values inside as if every alias were written out, visiting each collection once."""
        if not isinstance(value, dict | list):
            return _Anchored(value, 1 + len(str(value)) // 64, 0)
        if id(value) not in self._measured:
            parts = list(map(self._measure, value.values() if isinstance(value, dict) else value))
            size, height = sum(part.size for part in parts), max((part.height for part in parts), default=0)
            self._measured[id(value)] = _Anchored(value, size + 1, height + 1)
        return self._measured[id(value)]

    def _recall(self, event: Any, key: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._error(event, key, f"no anchor &{event.anchor[:40]} is complete before this alias")
        value, size, height = self._anchors[event.anchor]
        self._alias_budget -= size
        if self._alias_budget < 0:
            raise self._error(event, key, "aliases expand to more values than the limit for a file this size")
        if len(self._open) + height > limits.MAX_DEPTH or (height and key is _NEEDS_KEY):
            raise self._misplaced_collection(event, key)
        return value

    def _error(self, event: Any, key: Any, problem: str) -> InvalidInput:
        path = [len(parent) if step is _IN_LIST else step for parent, step, _ in self._open[1:]]
        field = format_path([*path, key] if isinstance(key, str) else path)
        return InvalidInput(problem, file=self._file, line=event.start_mark.line + 1, field=field)
