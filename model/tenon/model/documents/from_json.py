"""JSON: one value, or several in a row as `jq` writes them, or with `---` between them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import orjson

from tenon.model.documents import limits
from tenon.model.documents.from_yaml import REPEATED_KEY, read_yaml
from tenon.model.documents.source import Source
from tenon.model.errors import InvalidInput

_SPACE = re.compile(r"(?:\n---(?=\s)|[\s\ufeff])*+")


def read_json(text: str, file: str) -> list[tuple[object, Source]]:
    """Raises `json.JSONDecodeError` for text that is not JSON, since it may still be YAML."""
    try:
        with suppress(orjson.JSONDecodeError):
            return [_checked(orjson.loads(text), Source(text), file)]
        return [_checked(orjson.loads(source.text), source, file) for source in _split(text)]
    except (RecursionError, orjson.JSONEncodeError):
        raise InvalidInput(limits.TOO_DEEP, file=file) from None


def _split(text: str) -> Iterator[Source]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    previous, start, line = 0, _skip_space(text, 0), 1
    while start < len(text):
        _, end = decoder.raw_decode(text, start)
        line += text.count("\n", previous, start)
        yield Source(text[start:end], first_line=line)
        previous, start = start, _skip_space(text, end)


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
