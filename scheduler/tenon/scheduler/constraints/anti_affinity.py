"""Pod anti-affinity, which binds the pod that states it and the pods that it selects alike."""

from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.problem import PodTerm
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.wording import selected_pods


class Avoidance(PodRule):
    """Keeps a pod out of every domain in which its tally counts a pod."""

    def allowed(self, counts: Counts, reach: Mask) -> Mask:
        domain_counts = counts[self.tally]
        return ~(domain_counts.occupied | self.tally.daemon_offers & domain_counts.counted)

    def _whose(self, among: Mask) -> str:
        return "a DaemonSet's pod" if among & self.tally.daemon_offers == among else "such a pod"


class AntiAffinity(Avoidance):
    def __init__(self, tally: Tally, term: PodTerm) -> None:
        super().__init__(tally)
        self._term = term

    def explain(self, counts: Counts, among: Mask) -> str:
        return (
            f"has anti-affinity to {selected_pods(self._term.selector)}, "
            f"and every {self.tally.key} open to it holds {self._whose(among)}"
        )


class Repulsion(AntiAffinity):
    """The other direction: the tally counts the pods that state the term."""

    def explain(self, counts: Counts, among: Mask) -> str:
        return (
            f"is kept away by pods with anti-affinity to {selected_pods(self._term.selector)}, "
            f"and every {self.tally.key} open to it holds {self._whose(among)}"
        )
