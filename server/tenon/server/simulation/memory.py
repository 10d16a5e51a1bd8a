"""Keeps simulations from using the memory that the server needs. At its limit a whole container is killed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_PAGE = os.sysconf("SC_PAGE_SIZE")
# Those of cgroup v2 and v1. Without a limit, the first says `max`.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is for what a worker takes between two looks.
_USABLE = 0.85


class MemoryCap:
    def __init__(self, most_bytes: int) -> None:
        """With 0, the workers may have what the container's limit leaves beside the server."""
        self._most_bytes = most_bytes
        self._limit = os.sysconf("SC_PHYS_PAGES") * _PAGE
        for name in _LIMIT_FILES:
            with suppress(OSError, ValueError):
                self._limit = min(self._limit, int(Path(name).read_text()))

    def allowed(self) -> int:
        return self._most_bytes or int(_USABLE * self._limit) - _resident(os.getpid())

    def to_end(self, pids: Iterable[int]) -> int | None:
        """The largest of the processes, if together they have too much."""
        sizes = {pid: _resident(pid) for pid in pids}
        return max(sizes, key=sizes.__getitem__) if sum(sizes.values()) > max(0, self.allowed()) else None


def _resident(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * _PAGE
    except OSError:
        return 0  # It has ended, or this is not Linux.
