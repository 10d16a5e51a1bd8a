"""A diff for a review comment, which GitHub limits to 65,536 characters."""

import re
from collections.abc import Iterator, Sequence

from tenon.cli.diff.sections import MOST_ROWS, Section, sections, summary
from tenon.cli.output import printable
from tenon.v1 import scheduler_pb2 as pb

# Of one table, and of one cell. There are at most eight tables.
_MOST_IN_TABLE, _MOST_IN_CELL = 7000, 600


def render_markdown(reply: pb.DiffResponse, failures: Sequence[str]) -> str:
    verdict = f"fails: {', and '.join(failures)}" if failures else "passes"
    lines = [f"### `tenon diff` {_plain(verdict)}", ""]
    lines += (f"- **{name}:** {_plain(sentence)}" for name, sentence in summary(reply))
    warnings = Section("Warnings", ("WARNING",), [(own,) for own in reply.warnings])
    for section in (*sections(reply), *([warnings] if warnings.rows else ())):
        lines += ("", f"#### {section.title}", "", *_table(section))
    return "\n".join(lines)


def _table(section: Section) -> Iterator[str]:
    yield f"| {' | '.join(head.capitalize() for head in section.heads)} |"
    yield f"|{' --- |' * len(section.heads)}"
    room, shown = _MOST_IN_TABLE, 0
    for row in section.rows[:MOST_ROWS]:
        line = f"| {' | '.join(map(_code, row))} |"
        if (room := room - len(line)) < 0:
            break
        shown += 1
        yield line
    if more := len(section.rows) - shown:
        yield from ("", f"And {more:,} more; see `-o json`.")


def _plain(sentence: str) -> str:
    """Two tildes would strike text out, and two dollars would make it a formula."""
    return re.sub(r"[~$]", r"\\\g<0>", sentence)


def _code(text: str) -> str:
    """In a code span nothing is a link, a mention or HTML. The text must not end the span or the cell."""
    text = printable(text).replace("`", "'").replace("|", "\N{BROKEN BAR}").strip()
    if len(text) > _MOST_IN_CELL:
        text = f"{text[:_MOST_IN_CELL]}..."
    return f"`{text}`" if text else ""
