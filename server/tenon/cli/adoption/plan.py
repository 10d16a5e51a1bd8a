"""What a move would do, and the writes that do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tenon.model.errors import InvalidInput, NodeClassNotReady

# These hold back one instance or class. Any other error ends the command.
OBSTACLES = (InvalidInput, NodeClassNotReady)


class Item(NamedTuple):
    kind: Literal["instance", "class"]
    name: str
    # Whose it is now.
    owner: Literal["karpenter", "node-group", "tenon"]
    action: Literal["adopt", "release", "leave"]
    node_claim: str = ""
    # Why it is left, or what else to know of it.
    detail: str = ""


@dataclass
class Plan:
    items: list[Item] = field(default_factory=list)
    # In order. Whichever is the last to run, no node is in danger, and a new plan has the rest.
    writes: list[Callable[[], object]] = field(default_factory=list)

    @property
    def left(self) -> list[Item]:
        return [item for item in self.items if item.action == "leave"]

    def carry_out(self) -> None:
        for write in self.writes:
            write()
