"""A gauge whose series come and go."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from prometheus_client import Gauge

_Labels = TypeVar("_Labels", bound=tuple[str, ...])


class GaugeTable:
    def __init__(self, name: str, meaning: str, labels: Sequence[str]) -> None:
        self._gauge = Gauge(name, meaning, labels)
        self._shown: set[Sequence[str]] = set()

    def show(self, values: Mapping[_Labels, float]) -> None:
        """Replace every series. One that stays is never missing from a scrape."""
        for labels, value in values.items():
            self._gauge.labels(*labels).set(value)
        for gone in self._shown.difference(values):
            self._gauge.remove(*gone)
        self._shown = set(values)
