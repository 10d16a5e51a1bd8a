"""Reads JSON: one value, or several in a row as `jq` writes them, or with `---` between them."""

import json
import re
from contextlib import suppress
from functools import partial

import orjson

from tenon.model.documents import limits
from tenon.model.documents.from_yaml import REPEATED_KEY, read_yaml
from tenon.model.documents.source import Source
from tenon.model.errors import InvalidInput

_OPENING = re.compile(r"\s*[{\[]")
_SPACE = re.compile(r"(?:\n---(?=\s)|[\s\ufeff])*+")


def read_json(text: str, file: str) -> list[tuple[object, Source]]:
    """Returns nothing for text that is not JSON and may be YAML, such as `{kind: Pod}`."""
    if not _OPENING.match(text):
        return []
    try:
        with suppress(orjson.JSONDecodeError):
            return [_checked(orjson.loads(text), Source(text), file)]
        return _read_several(text, file)
    except (RecursionError, orjson.JSONEncodeError):
        raise InvalidInput(limits.TOO_DEEP, file=file) from None


def _read_several(text: str, file: str) -> list[tuple[object, Source]]:
    # orjson reads only a whole text, so the standard decoder finds where each value ends.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    values: list[tuple[object, Source]] = []
    start, may_be_yaml = _skip_space(text, 0), True
    line = 1 + text.count("\n", 0, start)
    try:
        while start < len(text):
            _, end = decoder.raw_decode(text, start)
            source = Source(text[start:end], first_line=line)
            values.append(_checked(orjson.loads(source.text), source, file))
            # YAML needs `---` between two values.
            if _OPENING.match(text, end):
                may_be_yaml = False
            following = _skip_space(text, end)
            line += text.count("\n", start, following)
            start = following
    except json.JSONDecodeError as error:
        if may_be_yaml:
            return []
        if isinstance(error, orjson.JSONDecodeError):
            line += error.lineno - 1
        else:
            line = error.lineno
        raise InvalidInput(f"not valid JSON: {error.msg}", file=file, line=line) from None
    return values


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _checked(value: object, source: Source, file: str) -> tuple[object, Source]:
    # orjson keeps the last of two equal keys in silence. Writing the value out again shows cheaply whether
    # a key may have been lost, and refuses deep nesting. Only then do slower readers look for the key.
    if orjson.dumps(value).count(b'":') < source.text.count('":') + source.text.count('" :'):
        clashes: list[str] = []
        json.loads(source.text, object_pairs_hook=partial(_note_clashes, clashes))
        if clashes:
            raise _clash_error(clashes[0], source, file)
    return value, source


def _note_clashes(clashes: list[str], pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        clashes += (key for key, value in pairs if mapping[key] != value)
    return mapping


def _clash_error(key: str, source: Source, file: str) -> InvalidInput:
    """The YAML reader knows lines, but refuses some JSON, such as an escaped emoji."""
    try:
        list(read_yaml("\n" * (source.first_line - 1) + source.text, file))
    except InvalidInput as error:
        if error.problem.startswith(REPEATED_KEY):
            return error
    return InvalidInput(REPEATED_KEY, file=file, field=key[:100])
