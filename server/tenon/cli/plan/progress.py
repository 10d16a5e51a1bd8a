"""What a simulation is doing, as one line on standard error that is wiped at the end."""

import time
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table


class ProgressLine:
    """The solver reports very often, so a report is only noted. A thread draws the last one."""

    def __init__(self) -> None:
        self._began, self._last = time.monotonic(), ("Starting", 0, 0)
        self._live = Live(console=Console(stderr=True), get_renderable=self._draw, transient=True)

    def report(self, doing: str, done: int, total: int) -> None:
        self._last = doing, done, total

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def _draw(self) -> RenderableType:
        doing, done, total = self._last
        line = Table.grid(padding=(0, 1))
        count = f"{done:,} of {total:,}" if total else ""
        line.add_row(
            doing,
            ProgressBar(total or None, done, width=24),
            count,
            f"{time.monotonic() - self._began:.0f} s",
        )
        return line
