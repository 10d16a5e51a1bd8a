"""The problem, compiled once: kinds of pod, offers, existing nodes and the tallies between them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count

from tenon.model.quantity import CPU, MEMORY, PODS
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.constraints.rulebook import Profile, Rulebook
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.problem import ExistingNode, Pod, PodTemplate, Problem, Rules
from tenon.scheduler.sites.catalog import HUGE, Catalog, Crew, Vector
from tenon.scheduler.sites.index import Sites
from tenon.scheduler.sites.masks import Mask
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.sites.open_labels import Mentions


@dataclass(slots=True, eq=False)
class Kind:
    """Pending pods that no rule can tell apart."""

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


class World:
    def __init__(self, problem: Problem, progress: Progress) -> None:
        self.problem, self.progress = problem, progress
        groups = _by_template(pod for pod in problem.pending if not pod.template.blocked)
        pending = _distinct_rules(template for template, _ in groups)
        daemons = _distinct_rules(daemon_set.template for daemon_set in problem.daemon_sets)
        bound = (pod for node in problem.nodes for pod in chain(node.pods, node.terminating))
        repelling = _distinct_rules(pod for pod in bound if pod.rules.anti_affinity)
        progress.tick()

        asked = {name for template, _ in groups for name, amount in template.requests.items() if amount}
        resources = (CPU, MEMORY, PODS, *sorted(asked - {CPU, MEMORY, PODS}))
        theirs = [Rules(anti_affinity=rules.anti_affinity) for rules in repelling]
        self.mentions = Mentions([*pending, *daemons, *theirs], problem.nodes)
        self.catalog = Catalog(problem, self.mentions, resources)
        self.budget = Budget(problem, self.catalog)
        progress.tick()

        taints = chain(
            *(node.taints for node in problem.nodes), *(source.pool.taints for source in problem.pools)
        )
        soft_taints = not all(taint.is_hard for taint in taints)
        self._rulebook = Rulebook(problem.namespaces, pending, [*daemons, *repelling], soft_taints)
        self.kinds = self._kinds(groups)
        self.tallies = self._rulebook.tallies
        for daemon_set, offers in self.catalog.runs_on:
            for tally in self._rulebook.feeds(daemon_set.template):
                tally.daemon_offers |= offers

        self.existing = [self._existing(node) for node in sorted(problem.nodes, key=lambda node: node.name)]
        self.sites = Sites(self.existing, self.catalog.sites)
        self._allowed: dict[Profile, Mask] = {}
        self._crew_feeds: dict[Crew, dict[Tally, int]] = {}
        self._serials = count()

    def allowed(self, profile: Profile) -> Mask:
        """The offers and existing nodes that pass the rules which do not depend on other pods."""
        if profile not in self._allowed:
            self._allowed[profile] = self.sites.passing(*profile.node_rules)
        return self._allowed[profile]

    def launch(self, offer: int) -> Node:
        catalog, crew = self.catalog, self.catalog.crews[offer]
        if crew not in self._crew_feeds:
            self._crew_feeds[crew] = self._feeds(daemon_set.template for daemon_set in crew.daemon_sets)
        name = f"<new {next(self._serials)}>"
        return Node(name, catalog.offers[offer], offer, catalog.rooms[offer], self._crew_feeds[crew])

    def _kinds(self, groups: list[tuple[PodTemplate, list[str]]]) -> list[Kind]:
        profiles: dict[object, tuple[PodTemplate, Profile]] = {}
        by_identity: dict[tuple[str, int, int], Profile] = {}
        kinds: dict[tuple[Profile, Vector, int], Kind] = {}
        for index, (template, names) in enumerate(groups):
            identity = template.namespace, id(template.labels), id(template.rules)
            if (profile := by_identity.get(identity)) is None:
                if (key := (template.namespace, template.labels, template.rules)) not in profiles:
                    profiles[key] = template, self._rulebook.profile(template)
                profile = by_identity[identity] = profiles[key][1]
            size = self.catalog.vector({**template.requests, PODS: 1})
            kinds.setdefault(
                (profile, size, template.priority), Kind(template, profile, size, [])
            ).names += names
            if not index % 2048:
                self.progress.tick()
        for template, profile in profiles.values():
            profile.feeds = tuple(self._rulebook.feeds(template, pending=True))
        return list(kinds.values())

    def _existing(self, node: ExistingNode) -> Node:
        self.progress.tick()
        requests = [pod.requests for pod in chain(node.pods, node.terminating)]
        used = {name: sum([request.get(name, 0) for request in requests]) for name in self.catalog.resources}
        used[PODS] = len(requests)
        room = tuple(min(max(0, node.allocatable[name] - amount), HUGE - 1) for name, amount in used.items())
        feeds = self._feeds(node.pods)
        feeds.update({t: n for t, n in self._feeds(node.terminating).items() if t.counts_terminating})
        return Node(node.name, node, -1, room, feeds)

    def _feeds(self, pods: Iterable[PodTemplate]) -> Counter[Tally]:
        return Counter(chain.from_iterable(map(self._rulebook.feeds, pods)) if self.tallies else ())


def _by_template(pods: Iterable[Pod]) -> list[tuple[PodTemplate, list[str]]]:
    templates, names = {}, defaultdict(list)
    for name, template in pods:
        templates[id(template)] = template
        names[id(template)].append(name)
    return list(zip(templates.values(), names.values(), strict=True))


def _distinct_rules(pods: Iterable[PodTemplate]) -> list[Rules]:
    return list(dict.fromkeys({id(pod.rules): pod.rules for pod in pods}.values()))
