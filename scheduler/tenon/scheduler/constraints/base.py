"""The interface of the rules between pods. `targets.index.NodeRule` is that of the others."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.targets.masks import Mask


class PodRule(ABC):
    """A rule whose verdict depends on where other pods are."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    @abstractmethod
    def allowed(self, counts: Counts, reach: Mask) -> Mask:
        """The targets that the rule allows now. `reach` holds those that the pod could otherwise use."""

    @abstractmethod
    def explain(self, counts: Counts, among: Mask) -> str:
        """Why none of `among` is allowed, as a clause about the pod."""

    @property
    def identity(self) -> Hashable:
        """Equal for rules that always allow the same targets."""
        return self

    def cap(self, feeds_itself: bool) -> int:
        """By hostname: the most pods that may feed the tally on this pod's new node, itself included."""
        return int(feeds_itself)
