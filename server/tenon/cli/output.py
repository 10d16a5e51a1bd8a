"""Results on standard output, notices on standard error."""

import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from tenon.server.options.base import option

if TYPE_CHECKING:
    from google.protobuf.message import Message


@dataclass(frozen=True)
class OutputOptions:
    output: Literal["table", "json"] = option("table", "The output's form.", "-o")


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def is_confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (sys.stdin and sys.stdin.isatty()):
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def print_json(message: "Message") -> None:
    import orjson
    from google.protobuf.json_format import MessageToDict

    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    print(orjson.dumps(fields, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode())


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()) -> None:
    """Plain columns that are never cut or wrapped, so that grep and awk work on them."""
    lines = [list(heads), *([printable(cell) or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, heads, widths, strict=True)
        print("  ".join(c.rjust(w) if head in right else c.ljust(w) for c, head, w in cells).rstrip())
