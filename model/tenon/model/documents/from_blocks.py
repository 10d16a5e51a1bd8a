"""A shortcut for large YAML in block style, as kubectl and Helm write it.

Indentation alone says where a block's entries end, and a cluster's objects repeat most of their entries. So
the text is cut by indentation, and each distinct entry is read once. Only `key: plain value` is understood
here; any other entry goes to libyaml by itself. A cut through a quoted or bracketed value leaves a piece
that libyaml refuses, and then, as on any fault or alias, the whole text is read the usual way.
"""

import re
from functools import cache

from tenon.model.documents.from_yaml import read_fragment
from tenon.model.documents.scalars import resolve
from tenon.model.documents.source import Source

# With a fragment's own depth, this stays under the limit on nesting.
_DEEPEST = 100
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 4096, 100_000

_OTHER_LINE_BREAKS = "\r\x85\u2028\u2029"
_SEPARATOR = re.compile(r"\n---(?=\n|\Z)")
_COMMENTS = re.compile(r"(?:\n(?:#[ -~]*)?(?=\n|\Z))*+")
_WORD = r"[!-~]*+(?<!:)"
_PLAIN = rf"[\w/]{_WORD}(?: (?=[!-~])(?!#){_WORD})*+"
_KEY = r"([\w/][!-~]{0,500}?):"
_IS_PLAIN = re.compile(_PLAIN, re.ASCII).fullmatch
_STARTS_WITH_KEY = re.compile(rf"{_KEY}[ \n]", re.ASCII).match
# A key, and either its whole value or the indentation of the block below it.
_HEAD = re.compile(rf"{_KEY}(?: ({_PLAIN})\Z|\n( *+)(?=(- )|[\w/]))", re.ASCII).match


class _Unusual(Exception):
    pass


def read_blocks(text: str) -> list[tuple[object, Source]] | None:
    """What `read_yaml` would give, or None if it has to be asked. A last line is taken to be ended."""
    text = text.replace("\r\n", "\n")
    if any(character in text for character in _OTHER_LINE_BREAKS):
        return None
    reader, found, line = _Reader(), [], 0
    try:
        # Every line is preceded by its break and not followed by it.
        for document in _SEPARATOR.split("\n" + text.removesuffix("\n")):
            comments = _COMMENTS.match(document)
            if body := document[comments.end() + 1 if comments else 1 :]:
                found.append((reader.mapping(body, 0), Source(document, first_line=line)))
            line += document.count("\n") + 1
    except _Unusual:
        return None
    return list(found)


class _Reader:
    """Each method takes text that begins at column `indent`, without the spaces before it."""

    def __init__(self) -> None:
        self._entries: list[dict[str, tuple[str, object]]] = [{} for _ in range(_DEEPEST)]

    def mapping(self, text: str, indent: int) -> dict[str, object]:
        if indent >= _DEEPEST:
            raise _Unusual
        known, mapping = self._entries[indent], {}
        entries = _key_starts(indent).split(text)
        for entry in entries:
            pair = known.get(entry)
            if pair is None:
                pair = self._entry(entry, indent)
                if len(known) >= _MOST_REMEMBERED:
                    known.clear()
                if len(entry) <= _LONGEST_REMEMBERED:
                    known[entry] = pair
            mapping[pair[0]] = pair[1]
        if len(mapping) < len(entries):
            raise _Unusual
        return mapping

    def _entry(self, text: str, indent: int) -> tuple[str, object]:
        if head := _HEAD(text):
            key, plain, spaces, dash = head.groups()
            if plain:
                return key, resolve(plain)
            if dash and len(spaces) >= indent:
                items = text[head.end() + 2 :].split(f"\n{spaces}- ")
                return key, [self._item(item, len(spaces)) for item in items]
            if len(spaces) > indent and _STARTS_WITH_KEY(text, head.end()):
                return key, self.mapping(text[head.end() :], len(spaces))
        # These begin something that is not a plain key, or that reaches beyond its entry.
        value = None if text[0] in " ?:<!&%{-#" else _fragment(text, indent)
        if not isinstance(value, dict) or len(value) != 1:
            raise _Unusual
        return next(iter(value.items()))

    def _item(self, text: str, dash_indent: int) -> object:
        if _STARTS_WITH_KEY(text):
            return self.mapping(text, dash_indent + 2)
        if _IS_PLAIN(text):
            return resolve(text)
        value = _fragment(f"- {text}", dash_indent)
        if not isinstance(value, list) or len(value) != 1:
            raise _Unusual
        return value[0]


def _fragment(text: str, indent: int) -> object:
    return read_fragment(f"{' ' * indent}{text}\n", _DEEPEST)


@cache
def _key_starts(indent: int) -> re.Pattern[str]:
    """A list may stand at its key's own indentation, and belongs to that entry."""
    return re.compile(rf"\n{' ' * indent}(?=[^\s#-])")
