"""Prints a benchmark's figures beside their targets."""

from collections.abc import Iterable
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: str
    # Empty for a figure that has no target.
    target: str = ""
    met: bool = True


def report(figures: Iterable[Figure]) -> int:
    """Prints each figure as it is measured. Returns the exit status: 1 if a target is missed."""
    status = 0
    for figure in figures:
        line = f"{figure.name:<42}  {figure.value:<46}"
        if figure.target:
            line += f"  {'met' if figure.met else 'MISSED':<6}  target {figure.target}"
        print(line.rstrip(), flush=True)
        if not figure.met:
            status = 1
    return status
