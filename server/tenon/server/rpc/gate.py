"""Which calls the server takes just now."""

import threading

from tenon.model.errors import Forbidden, LimitExceeded, Unavailable
from tenon.server.options.access import AccessOptions


class Gate:
    def __init__(self, options: AccessOptions) -> None:
        self._read_only, self._most = options.read_only, options.max_concurrent_rpcs
        self.loaded = self.leading = False
        self.in_flight = 0
        self._lock = threading.Lock()

    def enter(self, harmless: bool) -> None:
        """A harmless call reads nothing of the cluster's instances and changes nothing."""
        if self._read_only and not harmless:
            raise Forbidden("this server is --read-only: it serves the catalog and simulations alone")
        if not self.loaded:
            raise Unavailable("the server is still loading", reason="STARTING")
        if not (harmless or self.leading):
            raise Unavailable("this replica is the standby; call the Service", reason="NOT_LEADER")
        with self._lock:
            if self.in_flight >= self._most:
                raise LimitExceeded(f"{self._most} calls are in flight, which is --max-concurrent-rpcs")
            self.in_flight += 1

    def leave(self) -> None:
        with self._lock:
            self.in_flight -= 1
