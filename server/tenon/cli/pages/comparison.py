"""The nodes before and after a change, arranged to be drawn side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import Literal, TypeVar

from tenon.cli.plan import figures
from tenon.model.quantity import CPU, MEMORY
from tenon.v1 import scheduler_pb2 as pb

# With more on either side, each node is a small tile.
MOST_CARDS = 40
RESOURCES = {CPU: "CPU", MEMORY: "Memory"}

Fate = Literal["held", "stays", "goes", "new"]
# The nodes that both sides have come first, and so line up.
_ORDER: tuple[Fate, ...] = ("held", "stays", "goes", "new")
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class DrawnNode:
    node: pb.Node
    fate: Fate
    # Why it goes or is held, if that is known.
    note: str
    allocatable: Mapping[str, int]
    requested: Mapping[str, int]

    def fullness(self, resource: str) -> float:
        return self.requested[resource] / max(1, self.allocatable[resource])

    @property
    def fullest(self) -> float:
        return max(map(self.fullness, RESOURCES))

    @property
    def tile_pixels(self) -> int:
        """By the root of its CPUs, so that 2 and 192 fit one page."""
        return round(min(80, max(8, 6 * sqrt(self.allocatable[CPU] / 1000))))


@dataclass
class Sides:
    before: list[DrawnNode] = field(default_factory=list)
    after: list[DrawnNode] = field(default_factory=list)

    @property
    def both(self) -> tuple[list[DrawnNode], list[DrawnNode]]:
        return self.before, self.after

    @property
    def is_small(self) -> bool:
        return max(map(len, self.both)) <= MOST_CARDS

    def count(self, fate: Fate) -> int:
        return sum(drawn.fate == fate for drawn in (self.after if fate == "new" else self.before))

    def largest(self, resource: str) -> int:
        return max((drawn.allocatable[resource] for side in self.both for drawn in side), default=0)

    def by_pool(self) -> list[tuple[str, "Sides"]]:
        return self._split(lambda node: node.node_pool)

    def by_type(self) -> list[tuple[tuple[str, str], "Sides"]]:
        return self._split(lambda node: (node.instance_type, node.capacity_type))

    def _split(self, key: Callable[[pb.Node], _Key]) -> list[tuple[_Key, "Sides"]]:
        """Dearest first."""
        parts: defaultdict[_Key, Sides] = defaultdict(Sides)
        for drawn in self.before:
            parts[key(drawn.node)].before.append(drawn)
        for drawn in self.after:
            parts[key(drawn.node)].after.append(drawn)
        return sorted(parts.items(), key=lambda part: [-_price(side) for side in part[1].both])


def compare(
    before: Iterable[pb.Node],
    after: Iterable[pb.Node],
    blocked: Iterable[pb.BlockedNode],
    notes: Mapping[str, str],
) -> Sides:
    """`notes` say, by a node's name, why it goes or comes."""
    old, new = ({node.name: node for node in nodes} for nodes in (before, after))
    holds = {held.node: held.reason for held in blocked}

    def draw(node: pb.Node) -> DrawnNode:
        fate: Fate = "stays"
        # Even if it is gone afterwards: a diff prices the end of a roll that waits for it.
        if node.name in holds:
            fate = "held"
        elif node.name not in old:
            fate = "new"
        elif node.name not in new:
            fate = "goes"
        allocatable, requested = (
            {name: figures.amount(amounts, name) for name in RESOURCES}
            for amounts in (node.allocatable, node.resources)
        )
        note = holds.get(node.name) or notes.get(node.name, "")
        return DrawnNode(node, fate, note, allocatable, requested)

    def place(drawn: DrawnNode) -> tuple[int, float, str]:
        return _ORDER.index(drawn.fate), -drawn.node.price_per_hour, drawn.node.name

    return Sides(*(sorted(map(draw, nodes.values()), key=place) for nodes in (old, new)))


def _price(side: Iterable[DrawnNode]) -> float:
    return sum(drawn.node.price_per_hour for drawn in side)
