"""Topology spread."""

from collections.abc import Hashable
from itertools import islice

from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.node_affinity import missing_label
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.problem import Spread
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.wording import listing


class Skew(PodRule):
    """Domains are those of the eligible nodes, and those where a node for this pod could launch."""

    def __init__(self, tally: Tally, spread: Spread, selects_itself: bool) -> None:
        super().__init__(tally)
        self.spread = spread
        self.slack = spread.max_skew - selects_itself

    def allowed(self, counts: Counts, reach: Mask) -> Mask:
        domain_counts = counts[self.tally]
        domains = self._domains(counts, reach)
        least = domain_counts.least(domains)
        if least and self.spread.min_domains > 1 and self._too_few(counts, domains):
            least = 0
        return counts.targets.having(self.tally.key) & ~domain_counts.above(least + self.slack)

    @property
    def identity(self) -> Hashable:
        return self.tally, self.slack, self.spread.min_domains

    def cap(self, feeds_itself: bool) -> int:
        # A fresh hostname counts as an empty domain. Daemons that the selector matches use up the slack.
        return int(feeds_itself) if self.tally.daemon_offers else self.spread.max_skew

    def explain(self, counts: Counts, among: Mask) -> str:
        key, domain_counts = self.tally.key, counts[self.tally]
        if not among & counts.targets.having(key):
            return f"spreads over {key} ({missing_label(counts.targets, key, among)})"
        text = f"would pass maxSkew {self.spread.max_skew} over {key}"
        if self.tally.is_local:
            return text
        domains = self._domains(counts, among)
        values = counts.targets.values(key, domains)
        by_domain = listing(f"{domain_counts.counts.get(value, 0)} in {value}" for value in values)
        text += f" (matching pods: {by_domain}"
        if self._too_few(counts, domains):
            return (
                f"{text}; minDomains asks for {self.spread.min_domains} domains and there are {len(values)})"
            )
        return f"{text}; it cannot enter the emptiest)"

    def _domains(self, counts: Counts, reach: Mask) -> Mask:
        domain_counts = counts[self.tally]
        # ScheduleAnyway asks only for the best that can be had, so a domain out of reach holds nothing back.
        present = reach | counts.nodes | domain_counts.occupied if self.spread.required else reach
        return present & domain_counts.counted

    def _too_few(self, counts: Counts, domains: Mask) -> bool:
        found = (mask for mask in counts.targets.by_value(self.tally.key).values() if mask & domains)
        return not any(islice(found, self.spread.min_domains - 1, None))
