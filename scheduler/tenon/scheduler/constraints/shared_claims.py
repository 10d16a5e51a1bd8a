"""Claims that can be used on only one node at a time."""

from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.problem import PodTerm
from tenon.scheduler.targets.masks import Mask


class SharedClaim(Affinity):
    """Affinity among the claim's pods, which are all that feed the tally."""

    def __init__(self, tally: Tally, claim: str, may_lead: bool) -> None:
        super().__init__(tally, PodTerm(tally.key, None), (tally,), selects_itself=may_lead)
        self._claim = claim

    def explain(self, counts: Counts, among: Mask) -> str:
        if counts[self.tally].is_empty:
            return f"shares {self._claim} with a pod that has no place"
        return f"shares {self._claim} with pods on one node, which is full or ruled out for it"
