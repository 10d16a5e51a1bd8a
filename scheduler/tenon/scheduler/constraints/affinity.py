"""Pod affinity."""

from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.node_affinity import missing_label
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.problem import PodTerm
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.wording import listing, selected_pods


class Affinity(PodRule):
    """One term. As in kube-scheduler, its tally counts only the pods that match all the required terms."""

    def __init__(
        self, tally: Tally, term: PodTerm, siblings: tuple[Tally, ...], selects_itself: bool
    ) -> None:
        super().__init__(tally)
        self._term, self.siblings, self.selects_itself = term, siblings, selects_itself

    def allowed(self, counts: Counts, reach: Mask) -> Mask:
        domain_counts = counts[self.tally]
        # The first pod of a group that selects itself has nobody to join, and may go anywhere.
        if self.selects_itself and all(counts[sibling].is_empty for sibling in self.siblings):
            return domain_counts.counted
        return domain_counts.occupied | self.tally.daemon_offers & domain_counts.counted

    def explain(self, counts: Counts, among: Mask) -> str:
        domain_counts, key = counts[self.tally], self.tally.key
        if not among & domain_counts.counted:
            found = missing_label(counts.targets, key, among)
        elif not domain_counts.counts:
            spaces = "its namespaces"
            if self._term.namespace_selector is None:
                spaces = f"namespace {listing(self._term.namespaces)}"
            terms = " all its terms" * (len(self.siblings) > 1)
            found = f"no running or placed pod matches{terms} in {spaces}"
        elif self.tally.is_local:
            found = "the nodes that hold them are full, or ruled out for it"
        else:
            found = f"they are only in {listing(domain_counts.counts)}"
        return f"has affinity by {key} to {selected_pods(self._term.selector)} ({found})"
