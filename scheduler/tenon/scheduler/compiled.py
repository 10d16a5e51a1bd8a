"""The problem, compiled once: classes of pod, offers, existing nodes and the tallies between them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count

from tenon.model.quantity import CPU, MEMORY, PODS
from tenon.scheduler.constraints.base import PodRule
from tenon.scheduler.constraints.compiler import Profile, RuleCompiler
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.problem import ExistingNode, MinValuesMode, PendingPod, PodTemplate, Problem, Rules
from tenon.scheduler.targets.index import TargetIndex
from tenon.scheduler.targets.masks import Mask
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import HUGE, DaemonOverhead, OfferTable, Vector
from tenon.scheduler.targets.open_labels import LabelUsage
from tenon.scheduler.targets.tenants import find_tenants


@dataclass(slots=True, eq=False)
class PodClass:
    """An equivalence class of pending pods: those with equal rules, size and priority."""

    template: PodTemplate
    profile: Profile
    size: Vector
    names: list[str]


class Progress:
    """Reports a count that never falls, although pods may be placed more than once."""

    def __init__(self, report: Callable[[int, int], None] | None, total: int) -> None:
        self._report, self._total, self._settled = report, total, 0

    def tick(self, settled: int = 0) -> None:
        self._settled = min(self._settled + settled, max(0, self._total - 1))
        if self._report:
            self._report(self._settled, self._total)

    def finish(self) -> None:
        if self._report:
            self._report(self._total, self._total)


class CompiledProblem:
    def __init__(self, problem: Problem, progress: Progress) -> None:
        self.problem, self.progress = problem, progress
        groups = _by_template(pod for pod in problem.pending if not pod.template.blocked)
        pending = _distinct_rules(template for template, _ in groups)
        daemons = _distinct_rules(daemon_set.template for daemon_set in problem.daemon_sets)
        bound = (pod for node in problem.nodes for pod in chain(node.pods, node.terminating))
        repelling = _distinct_rules(pod for pod in bound if pod.rules.anti_affinity)
        progress.tick()

        asked = {name for template, _ in groups for name, amount in template.requests.items() if amount}
        resources = (CPU, MEMORY, PODS, *sorted(asked - {CPU, MEMORY, PODS}), *problem.slots)
        theirs = [Rules(anti_affinity=rules.anti_affinity) for rules in repelling]
        tenants = find_tenants(groups, [*daemons, *theirs], problem.pools)
        self.label_usage = LabelUsage([*pending, *daemons, *theirs], problem.nodes, tenants)
        self.offer_table = OfferTable(problem, self.label_usage, resources)
        self.budget = Budget(problem, self.offer_table)
        progress.tick()

        taints = chain(
            *(node.taints for node in problem.nodes), *(source.pool.taints for source in problem.pools)
        )
        soft_taints = not all(taint.is_hard for taint in taints)
        self._compiler = RuleCompiler(problem.namespaces, pending, [*daemons, *repelling], soft_taints)
        self.pod_classes = self._pod_classes(groups)
        self.tallies = self._compiler.tallies
        for daemon_set, offers in self.offer_table.runs_on:
            for tally in self._compiler.feeds(daemon_set.template):
                tally.daemon_offers |= offers

        self.existing = [self._existing(node) for node in sorted(problem.nodes, key=lambda node: node.name)]
        self.targets = TargetIndex(self.existing, self.offer_table.targets)
        self._allowed: dict[Profile, Mask] = {}
        self._daemon_feeds: dict[DaemonOverhead, dict[Tally, int]] = {}
        self._serials = count()
        table = self.offer_table
        if problem.min_values is MinValuesMode.WAIVED:
            table.min_values.waive()
        elif problem.min_values is MinValuesMode.RELAXED and table.min_values.governed:
            usable = [
                table.holding(own.size, self.allowed(own.profile) & table.everything)
                for own in self.pod_classes
            ]
            table.min_values.relax_for([*usable, *(offers & table.available for offers in usable)])

    def allowed(self, profile: Profile) -> Mask:
        """The offers and existing nodes that pass the rules which do not depend on other pods."""
        if profile not in self._allowed:
            self._allowed[profile] = self.targets.passing(*profile.node_rules)
        return self._allowed[profile]

    def suiting(self, profile: Profile, offer: int) -> Mask:
        """The offers that meet the pod's node rules, and each of its node preferences that this one meets."""
        mask = self.allowed(profile) & self.offer_table.everything
        for rule in profile.preferences if offer >= 0 else ():
            if not isinstance(rule, PodRule) and (preferred := self.targets.passing(rule)) >> offer & 1:
                mask &= preferred
        return mask

    def launch(self, offer: int) -> SimulatedNode:
        offer_table, overhead = self.offer_table, self.offer_table.overheads[offer]
        if overhead not in self._daemon_feeds:
            self._daemon_feeds[overhead] = self._feeds(
                daemon_set.template for daemon_set in overhead.daemon_sets
            )
        name = f"<new {next(self._serials)}>"
        return SimulatedNode(
            name, offer_table.offers[offer], offer, offer_table.rooms[offer], self._daemon_feeds[overhead]
        )

    def _pod_classes(self, groups: list[tuple[PodTemplate, list[str]]]) -> list[PodClass]:
        profiles: dict[object, tuple[PodTemplate, Profile]] = {}
        by_identity: dict[tuple[str, int, int], Profile] = {}
        pod_classes: dict[tuple[Profile, Vector, int], PodClass] = {}
        for index, (template, names) in enumerate(groups):
            identity = template.namespace, id(template.labels), id(template.rules)
            if (profile := by_identity.get(identity)) is None:
                if (key := (template.namespace, template.labels, template.rules)) not in profiles:
                    profiles[key] = template, self._compiler.profile(template)
                profile = by_identity[identity] = profiles[key][1]
            size = self.offer_table.vector({**template.requests, **template.slots, PODS: 1})
            pod_classes.setdefault(
                (profile, size, template.priority), PodClass(template, profile, size, [])
            ).names += names
            if not index % 2048:
                self.progress.tick()
        for template, profile in profiles.values():
            profile.feeds = tuple(self._compiler.feeds(template, pending=True))
        return list(pod_classes.values())

    def _existing(self, node: ExistingNode) -> SimulatedNode:
        self.progress.tick()
        requests = [pod.requests for pod in chain(node.pods, node.terminating)]
        used = {
            name: sum([request.get(name, 0) for request in requests]) for name in self.offer_table.resources
        }
        used[PODS] = len(requests)
        free = {name: node.allocatable[name] - amount for name, amount in used.items()}
        free |= {name: node.slots.get(name, slot.default) for name, slot in self.problem.slots.items()}
        room = tuple(min(max(0, amount), HUGE - 1) for amount in free.values())
        feeds = self._feeds(node.pods)
        feeds.update({t: n for t, n in self._feeds(node.terminating).items() if t.counts_terminating})
        return SimulatedNode(node.name, node, -1, room, feeds)

    def _feeds(self, pods: Iterable[PodTemplate]) -> Counter[Tally]:
        return Counter(chain.from_iterable(map(self._compiler.feeds, pods)) if self.tallies else ())


def _by_template(pods: Iterable[PendingPod]) -> list[tuple[PodTemplate, list[str]]]:
    templates, names = {}, defaultdict(list)
    for name, template in pods:
        templates[id(template)] = template
        names[id(template)].append(name)
    return list(zip(templates.values(), names.values(), strict=True))


def _distinct_rules(pods: Iterable[PodTemplate]) -> list[Rules]:
    return list(dict.fromkeys({id(pod.rules): pod.rules for pod in pods}.values()))
