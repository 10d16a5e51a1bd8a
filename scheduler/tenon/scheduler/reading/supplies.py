"""Volumes and devices that claims pick from, as slots that can be counted node by node."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tenon.scheduler.problem import SLOT_SERIAL


class Unit(NamedTuple):
    """One volume or device. Without a node, `name` is a resource by which new nodes declare such devices."""

    node: str
    name: str


class Supplies:
    """Each distinct set of units that some claim could pick from is one slot."""

    def __init__(self) -> None:
        self.units: dict[str, frozenset[Unit]] = {}
        self._names: dict[object, str] = {}

    def slot(self, description: str, units: Iterable[Unit]) -> str:
        members = frozenset(units)
        key = members or description
        if key not in self._names:
            name = f"{description}{SLOT_SERIAL}{len(self._names)}"
            self._names[key], self.units[name] = name, members
        return self._names[key]

    def drawn_on(self, wanted: Iterable[str]) -> dict[str, list[str]]:
        """For each wanted slot, all that lose a unit when it does: itself, and those that contain it."""
        names = sorted(wanted)
        # Sets that overlap without one containing the other must not together give more than their union.
        unions: list[tuple[str, frozenset[Unit]]] = []
        for name in names:
            units = self.units[name]
            met = [other for _, other in unions if not units.isdisjoint(other)]
            unions = [(first, other) for first, other in unions if units.isdisjoint(other)]
            unions.append((name, units.union(*met)))
        axes = dict.fromkeys(names) | dict.fromkeys(
            self.slot(name.partition(SLOT_SERIAL)[0], units) for name, units in unions
        )
        return {
            name: [axis for axis in axes if self.units[name] <= self.units[axis]]
            if self.units[name]
            else [name]
            for name in names
        }

    def by_node(self, slot: str) -> Counter[str]:
        return Counter(unit.node for unit in self.units[slot] if unit.node)

    def resources(self, slot: str) -> tuple[str, ...]:
        return tuple(sorted(unit.name for unit in self.units[slot] if not unit.node))
