"""A diff for a terminal."""

from collections.abc import Sequence

from tenon.cli.diff.sections import MOST_ROWS, sections, summary
from tenon.cli.output import print_table
from tenon.v1 import scheduler_pb2 as pb


def print_diff(reply: pb.DiffResponse, failures: Sequence[str]) -> None:
    for section in sections(reply):
        print_table(section.heads, section.rows[:MOST_ROWS])
        print(f"{section.rest}\n" if section.rest else "")
    for name, sentence in summary(reply):
        print(f"{name + ':':<10}{sentence}")
    if failures:
        print(f"Fails:    {', and '.join(failures)}.")
