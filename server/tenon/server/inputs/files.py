"""Reads the files, folders and streams that `-f` names."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tenon.model.documents import limits
from tenon.model.errors import InvalidInput
from tenon.server.inputs.examples import names_an_example

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")


class File(NamedTuple):
    name: str
    content: bytes


def read_files(paths: Iterable[str]) -> list[File]:
    """Each file once, however often it is named. A folder stands for the manifests under it."""
    names: dict[str, str] = {}
    for path in paths:
        found = list(_under(Path(path))) if path != STDIN and os.path.isdir(path) else [path]
        if not found:
            raise InvalidInput(f"the folder holds no {', '.join(_SUFFIXES)} file", file=path)
        for name in found:
            names.setdefault(os.path.realpath(name), name)
    return [File("<stdin>" if name == STDIN else name, read_file(name)) for name in names.values()]


def is_stream(path: str) -> bool:
    """Whether it can be read only once, as `-` and a shell's `<(command)`."""
    return path == STDIN or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def read_file(path: str) -> bytes:
    try:
        if path == STDIN:
            return _bounded(sys.stdin.buffer, "<stdin>")
        with open(path, "rb") as stream:
            return _bounded(stream, path)
    except (OSError, ValueError) as error:
        problem = f"cannot be read: {getattr(error, 'strerror', None) or error}"
        if isinstance(error, FileNotFoundError) and names_an_example(path):
            problem += "; run `tenon examples` to write the examples to ./examples"
        raise InvalidInput(problem, file=path) from None


def _bounded(stream: BinaryIO, name: str) -> bytes:
    if os.path.isfile(name) and os.path.getsize(name) > limits.MAX_BYTES:
        raise InvalidInput(limits.TOO_LARGE, file=name)
    pieces, size = [], 0
    while piece := stream.read(1 << 24):
        pieces.append(piece)
        if (size := size + len(piece)) > limits.MAX_BYTES:
            raise InvalidInput(limits.TOO_LARGE, file=name)
    return b"".join(pieces)


def _under(folder: Path) -> Iterator[str]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", file=str(folder)) from None
    for entry in entries:
        # Hidden entries are editors' copies, or the versions behind a mounted ConfigMap.
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from () if entry.is_symlink() else _under(entry)
        elif entry.suffix.lower() in _SUFFIXES:
            yield str(entry)
