"""The calls to IncreaseSize that share a launch, from their placeholders to their instances."""

from dataclasses import dataclass, replace

from tenon.model.errors import TenonError
from tenon.nodegroups.groups.group import Group

_PLACEHOLDER = "tenon:///"


@dataclass(frozen=True, slots=True)
class Increase:
    # The launch's name, and its count. Neither may change once it has begun.
    name: str
    count: int
    group: Group
    # The numbers of the placeholders that Cluster Autoscaler has not taken back.
    wanted: tuple[int, ...]
    # Why the launch, which is over, fell short.
    failure: TenonError | None = None
    failed_at: float = 0
    has_begun: bool = False

    def grown(self, delta: int, group: Group) -> "Increase":
        # Counting on from `count`, a new placeholder never gets the id of one that was taken back.
        added = range(self.count, self.count + delta)
        return replace(self, count=self.count + delta, group=group, wanted=(*self.wanted, *added))

    def begun(self) -> "Increase":
        """What was taken back while it waited is not launched."""
        return self if self.has_begun else replace(self, count=len(self.wanted), has_begun=True)

    def unfilled(self, launched: int) -> dict[str, int]:
        """The placeholders that `launched` instances leave, as numbers by id."""
        return {f"{_PLACEHOLDER}{self.group.id}/{self.name}/{n}": n for n in self.wanted[launched:]}


def group_of_placeholder(provider_id: str) -> str:
    """The id holds its group's, so that it still resolves once it is filled, deleted or lost in a restart."""
    is_placeholder = provider_id.startswith(_PLACEHOLDER)
    return provider_id.removeprefix(_PLACEHOLDER).partition("/")[0] if is_placeholder else ""
