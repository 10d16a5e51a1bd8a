"""Which calls the server takes just now."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tenon.model.errors import Forbidden, LimitExceeded, Unavailable
from tenon.server.options.access import AccessOptions

# Beyond --max-concurrent-rpcs, so that launches which wait for EC2 hold up no termination.
URGENT_SLOTS = 64


class Gate:
    def __init__(self, options: AccessOptions) -> None:
        self._read_only, self._slots = options.read_only, options.max_concurrent_rpcs
        self.loaded = self.leading = False
        self.in_flight = 0
        self._lock = threading.Lock()

    def admit(self, needs_leader: bool) -> None:
        if self._read_only and needs_leader:
            raise Forbidden("this server is --read-only: it serves the catalog and simulations alone")
        if not self.loaded:
            raise Unavailable("the server is still loading", reason="STARTING")
        if needs_leader and not self.leading:
            raise Unavailable("this replica is the standby; call the Service", reason="NOT_LEADER")

    def take_slot(self, is_urgent: bool = False) -> None:
        """A call needs a slot for as long as it waits. One that is answered from memory needs none."""
        with self._lock:
            if self.in_flight >= self._slots + is_urgent * URGENT_SLOTS:
                raise LimitExceeded(f"{self._slots} calls are in flight, which is --max-concurrent-rpcs")
            self.in_flight += 1

    def free_slot(self) -> None:
        with self._lock:
            self.in_flight -= 1

    @contextmanager
    def slot(self, is_urgent: bool = False) -> Iterator[None]:
        self.take_slot(is_urgent)
        try:
            yield
        finally:
            self.free_slot()
