"""Where a planned node could be launched instead, as far as the rules between pods go."""

from tenon.model import labels
from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.spread import Skew
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import EVERYWHERE, Mask
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offers import is_zone_key


class OpenZones:
    def __init__(self, compiled: CompiledProblem, state: SimulatedCluster) -> None:
        self._by_zone = compiled.offer_table.targets.by_value(labels.ZONE)
        self._offers = compiled.offer_table.offers
        zonal = {tally for tally in compiled.tallies if is_zone_key(tally.key)}
        self._pinned = {node for node in state.planned if not zonal.isdisjoint(node.feeds)}
        # By the offers that a spread counts, where it has domains. A node elsewhere would add an empty one.
        self._domains: dict[Mask, Mask] = {}
        if not zonal:
            return
        profiles = {pod_class.profile for pod_class in compiled.pod_classes}
        tied = {
            p for p in profiles if not zonal.isdisjoint((*p.feeds, *(rule.tally for rule in p.between_pods)))
        }
        self._pinned.update(node for pod_class, node, _ in state.bindings if pod_class.profile in tied)
        for rule in (rule for profile in tied for rule in profile.spreads if rule.tally in zonal):
            self._note_domains(rule, rule.tally, state)

    def _note_domains(self, rule: Skew, tally: Tally, state: SimulatedCluster) -> None:
        counted = state.counts[tally].counted
        if rule.spread.min_domains > 1:
            self._domains[counted] = 0  # A node may be all that makes its zone a domain.
        elif counted not in self._domains:
            self._domains[counted] = state.targets.domains(tally.key, counted & state.counts.nodes)

    def of(self, node: SimulatedNode) -> Mask:
        """The offers of the zones that are open to the node."""
        mask = 0 if node in self._pinned else EVERYWHERE
        for counted, domains in self._domains.items():
            if counted >> node.offer & 1:
                mask &= domains
        return mask | self._by_zone[self._offers[node.offer].offering.zone]
