"""Keeps the prices current. Those of Windows and of dedicated hardware are read once some view needs them."""

import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import TenonError
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.prices import Prices, read_on_demand, read_spot
from tenon.provider.settings import PLAIN, Platform, ProviderSettings

log = structlog.get_logger()


class PriceBook:
    def __init__(self, clients: Clients, clock: Clock, settings: ProviderSettings) -> None:
        self._clients, self._clock = clients, clock
        # The same object for as long as no price changes.
        self.current = Prices.before_reading(clients.region, settings)
        self._others: frozenset[Platform] = frozenset()
        self._unread: list[Callable[[], None]] = []
        self._lock, self._including = threading.Lock(), threading.Lock()

    def load(self) -> None:
        self._unread = []
        self._try("on-demand", self.refresh_on_demand)
        self._try("spot", self.refresh_spot)

    def include(self, platforms: Collection[Platform]) -> None:
        if all(platform == PLAIN or platform in self._others for platform in platforms):
            return
        with deadlines.holding(self._including):
            for platform in set(platforms) - {PLAIN, *self._others}:
                # A source that gave no price for Linux is not waited for again.
                if self.current.on_demand:
                    self._try("some on-demand", partial(self._read_on_demand, platform))
                if self.current.spot and platform.is_windows and not self._has_windows:
                    self._try("Windows spot", self._read_windows_spot)
                self._others |= {platform}

    def read_missing(self) -> None:
        """Try again for the prices that could not be had, whose next refresh may be hours away."""
        # Spot first, since a private VPC never reaches the Pricing API.
        while self._unread:
            self._unread[-1]()
            self._unread.pop()

    def refresh_on_demand(self) -> None:
        for platform in (PLAIN, *self._others):
            self._read_on_demand(platform)

    def refresh_spot(self) -> None:
        self._update("spot", read_spot(self._clients, self._clock.now()))
        if self._has_windows:
            self._read_windows_spot()

    @property
    def _has_windows(self) -> bool:
        return any(platform.is_windows for platform in self._others)

    def _try(self, kind: str, read: Callable[[], None]) -> None:
        try:
            read()
        except TenonError as error:
            self._unread.append(read)
            log.warning(f"{kind} prices are estimates until AWS gives real ones", error=str(error))

    def _read_on_demand(self, platform: Platform) -> None:
        if self.current.are_given or not (found := read_on_demand(self._clients, platform)):
            return
        if platform == PLAIN:
            self._update("on_demand", found)
        else:
            self._update("by_platform", {**self.current.by_platform, platform: found})

    def _read_windows_spot(self) -> None:
        self._update("windows_spot", read_spot(self._clients, self._clock.now(), is_windows=True))

    def _update(self, name: str, found: Any) -> None:
        with self._lock:
            if found and found != getattr(self.current, name):
                self.current = replace(self.current, **{name: found})
