"""The places that are still open to one pod, narrowed rule by rule."""

from typing import NamedTuple

from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.compiler import Preference, Profile
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.packing.load import PerTally
from tenon.scheduler.targets.masks import EVERYWHERE, Mask


class Search(NamedTuple):
    # The targets that pass the node rules.
    suitable: Mask
    # Those that also pass the rules between pods, but for the ones in `companions`.
    allowed: Mask
    caps: PerTally = ()
    # Affinities to pods on the very same node, each with the targets that meet it as they are. The pod can
    # also meet one by sharing a new node with a pod that feeds its tally.
    companions: tuple[tuple[Tally, Mask], ...] = ()

    @classmethod
    def required(cls, profile: Profile, counts: Counts, suitable: Mask, open_targets: Mask) -> "Search":
        search = cls(suitable, suitable)
        for rule in profile.pod_rules:
            search = search.narrowed(rule, profile, counts, open_targets)
        # No spread may narrow the domains of another.
        reach = search.allowed & open_targets
        for rule in profile.spreads:
            search = search._between_pods(rule, profile, rule.allowed(counts, reach))
        return search

    def narrowed(self, rule: Preference, profile: Profile, counts: Counts, open_targets: Mask) -> "Search":
        if isinstance(rule, PodRule):
            return self._between_pods(rule, profile, rule.allowed(counts, self.allowed & open_targets))
        mask = counts.targets.passing(rule)
        return Search(self.suitable & mask, self.allowed & mask, self.caps, self.companions)

    def alone(self) -> Mask:
        """The targets that the pod could take without help from another pod on a new node."""
        mask = EVERYWHERE
        for _, met in self.companions:
            mask &= met
        return self.allowed & mask

    def _between_pods(self, rule: PodRule, profile: Profile, mask: Mask) -> "Search":
        suitable, allowed, caps, companions = self
        if not rule.tally.is_local:
            return Search(suitable, allowed & mask, caps, companions)
        if isinstance(rule, Affinity):
            return Search(suitable, allowed, caps, (*companions, (rule.tally, mask)))
        return Search(
            suitable, allowed & mask, (*caps, (rule.tally, rule.cap(rule.tally in profile.feeds))), companions
        )
