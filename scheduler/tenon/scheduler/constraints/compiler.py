"""Compiles pods' rules into constraints, and knows which tallies each pod feeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tenon.model.frozen import Labels
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.anti_affinity import AntiAffinity, Repulsion
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.host_ports import FreePort, clash
from tenon.scheduler.constraints.node_affinity import NodeAffinity
from tenon.scheduler.constraints.selectors import PodSelector, SelectorIndex
from tenon.scheduler.constraints.shared_claims import SharedClaim
from tenon.scheduler.constraints.spread import Skew
from tenon.scheduler.constraints.taints import Cordon, Taints
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.constraints.volumes import VolumeTopology
from tenon.scheduler.problem import HostPort, PodTemplate, PodTerm, Rules, Spread
from tenon.scheduler.targets.index import NAME, NodeRule

# Preferred terms weigh 1 to 100. These two preferences have no weight, and are given up last.
_SPREAD_WEIGHT, _TAINT_WEIGHT = 101, 102

Preference = NodeRule | PodRule


@dataclass(slots=True, eq=False)
class Profile:
    """A pending pod's compiled rules, and the tallies that count it."""

    node_rules: tuple[NodeRule, ...]
    # Affinity, anti-affinity and ports. They come before the spreads, whose domains they narrow.
    pod_rules: tuple[PodRule, ...]
    spreads: tuple[Skew, ...]
    # Strongest first.
    preferences: tuple[Preference, ...]
    weights: tuple[int, ...]
    feeds: tuple[Tally, ...] = ()
    required: tuple[PodRule, ...] = field(init=False)
    between_pods: tuple[PodRule, ...] = field(init=False)
    # Whether placing another pod could open a place to this one.
    may_wait: bool = field(init=False)

    def __post_init__(self) -> None:
        self.required = self.pod_rules + self.spreads
        self.between_pods = (
            *self.required,
            *(preference for preference in self.preferences if isinstance(preference, PodRule)),
        )
        self.may_wait = any(isinstance(rule, Skew | Affinity) for rule in self.required)


class RuleCompiler:
    """Ask for every pending pod's `profile` before asking what any pod `feeds`."""

    def __init__(
        self,
        namespaces: Mapping[str, Labels],
        pending: Iterable[Rules],
        others: Iterable[Rules],
        soft_taints: bool,
    ) -> None:
        self.tallies: list[Tally] = []
        self._soft_taints = soft_taints
        self._selecting: dict[object, Tally] = {}
        self._selected = SelectorIndex[Tally](namespaces)
        self._stating: dict[PodTerm, Tally] = {}
        self._ports: dict[int, dict[HostPort, Tally]] = defaultdict(dict)
        self._claims: dict[str, Tally] = {}
        self._by_labels: dict[tuple[str, Labels], list[Tally]] = {}
        self._repelling = SelectorIndex[PodTerm](namespaces)
        # A running pod's mere preference is no reason to launch a node.
        terms = [term for rules in pending for term in rules.anti_affinity]
        terms += [term for rules in others for term in rules.anti_affinity if not term.weight]
        for term in dict.fromkeys(terms):
            self._repelling.add((PodSelector.of(term),), term)

    def profile(self, pod: PodTemplate) -> Profile:
        rules = pod.rules
        affinity = NodeAffinity(rules.node_selector, rules.node_affinity)
        node_rules: tuple[NodeRule, ...] = (
            Cordon(rules.tolerations),
            Taints(rules.tolerations),
            affinity,
            *map(VolumeTopology, rules.volumes),
        )
        weighted = list(self._pod_rules(pod))
        preferences: list[tuple[int, Preference]] = [
            *((_SPREAD_WEIGHT, self._skew(pod, spread)) for spread in rules.spread if not spread.required),
            *((term.weight, NodeAffinity(Labels(), (term,))) for term in rules.preferred_nodes),
            *(pair for pair in weighted if pair[0]),
        ]
        if self._soft_taints:
            preferences.append((_TAINT_WEIGHT, Taints(rules.tolerations, hard=False)))
        preferences.sort(key=lambda pair: -pair[0])
        return Profile(
            node_rules,
            tuple(rule for weight, rule in weighted if not weight),
            tuple(self._skew(pod, spread) for spread in rules.spread if spread.required),
            tuple(rule for _, rule in preferences),
            tuple(weight for weight, _ in preferences),
        )

    def feeds(self, pod: PodTemplate, *, pending: bool = False) -> list[Tally]:
        if (found := self._by_labels.get((pod.namespace, pod.labels))) is None:
            found = self._by_labels[pod.namespace, pod.labels] = self._selected.matching(
                pod.namespace, pod.labels
            )
        rules = pod.rules
        if not rules.anti_affinity and not rules.host_ports and not rules.shared_claims:
            return found
        stated = (self._stating.get(term) for term in rules.anti_affinity if pending or not term.weight)
        held = (
            tally
            for port in rules.host_ports
            for wanted, tally in self._ports[port.port].items()
            if clash(port, wanted)
        )
        shared = map(self._claims.get, rules.shared_claims)
        return [*found, *dict.fromkeys((*filter(None, stated), *held, *filter(None, shared)))]

    def _pod_rules(self, pod: PodTemplate) -> Iterator[tuple[int, PodRule]]:
        """Each with its weight, which is 0 if it is required."""
        rules = pod.rules
        for port in rules.host_ports:
            if port not in self._ports[port.port]:
                self._ports[port.port][port] = self._new(Tally(NAME))
            yield 0, FreePort(self._ports[port.port][port], port)
        for claim in rules.shared_claims:
            if claim not in self._claims:
                self._claims[claim] = self._new(Tally(NAME))
            yield 0, SharedClaim(self._claims[claim], claim, claim not in rules.awaited_claims)
        required = [term for term in rules.affinity if not term.weight]
        for terms in (required, *([term] for term in rules.affinity if term.weight)):
            selectors = tuple(map(PodSelector.of, terms))
            tallies = tuple(self._tally(selectors, Tally(term.topology_key)) for term in terms)
            itself = self._selected.matches(selectors, pod.namespace, pod.labels)
            for term, tally in zip(terms, tallies, strict=True):
                yield term.weight, Affinity(tally, term, tallies, itself)
        for term in rules.anti_affinity:
            yield (
                term.weight,
                AntiAffinity(self._tally((PodSelector.of(term),), Tally(term.topology_key)), term),
            )
        for term in self._repelling.matching(pod.namespace, pod.labels):
            if not (term.weight and term in rules.anti_affinity):
                if term not in self._stating:
                    self._stating[term] = self._new(Tally(term.topology_key))
                yield term.weight, Repulsion(self._stating[term], term)

    def _skew(self, pod: PodTemplate, spread: Spread) -> Skew:
        rules = pod.rules
        scope: list[NodeRule] = []
        if spread.honor_node_affinity:
            scope.append(NodeAffinity(rules.node_selector, rules.node_affinity))
        if spread.honor_node_taints:
            scope.append(Taints(rules.tolerations))
        keys = tuple(other.topology_key for other in rules.spread if other.required == spread.required)
        itself = self._selected.matches(
            (PodSelector(spread.selector, (pod.namespace,)),), pod.namespace, pod.labels
        )
        # kube-scheduler counts no pod for an empty selector, although it matches them all.
        selectors = (PodSelector(spread.selector or None, (pod.namespace,)),)
        tally = self._tally(
            selectors, Tally(spread.topology_key, tuple(scope), keys, counts_terminating=False)
        )
        return Skew(tally, spread if spread.required else replace(spread, min_domains=1), itself)

    def _tally(self, selectors: tuple[PodSelector, ...], blank: Tally) -> Tally:
        key = selectors, blank.key, blank.scope, blank.scope_keys, blank.counts_terminating
        if (tally := self._selecting.get(key)) is None:
            tally = self._selecting[key] = self._new(blank)
            self._selected.add(selectors, tally)
        return tally

    def _new(self, tally: Tally) -> Tally:
        self.tallies.append(tally)
        return tally
