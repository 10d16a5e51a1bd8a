"""Leads pods to where those that must follow them can also go. It is used once followers were stranded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.targets.masks import EVERYWHERE, Mask, members, narrowed_if_any, union
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import HUGE, Vector, holds

# Chains of followers are traced this far.
_DEPTH = 8


class Party(NamedTuple):
    """One pod, with the pods that will have to share its node."""

    targets: Mask
    size: Vector
    # For each class of those, how many pods they are and the room that they need.
    shares: list[tuple[PodClass, int, Vector]]


def stranding_affinities(compiled: CompiledProblem, waiting: Iterable[PodClass]) -> frozenset[Tally]:
    """The affinities of these classes to pending pods, those of the pods that they follow, and so on."""
    feeders = _feeders(compiled.pod_classes)
    found: set[Tally] = set()
    unseen = [pod_class for pod_class in waiting if compiled.allowed(pod_class.profile)]
    while unseen:
        for tally in _followed(unseen.pop()):
            if tally in feeders and tally not in found:
                found.add(tally)
                unseen += feeders[tally]
    return frozenset(found)


class Leaders:
    def __init__(
        self,
        compiled: CompiledProblem,
        state: SimulatedCluster,
        waiting: Mapping[PodClass, int],
        launchable: Mask,
        tallies: Collection[Tally],
    ) -> None:
        """`waiting` is read as it changes. Only the affinities in `tallies` are provided for."""
        self._offer_table, self._state = compiled.offer_table, state
        self._waiting, self._launchable = waiting, launchable
        self._feeders = _feeders(waiting) if tallies else {}
        self._followers: dict[Tally, list[PodClass]] = defaultdict(list)
        for pod_class in waiting if tallies else ():
            for tally in _followed(pod_class):
                if tally in tallies:
                    self._followers[tally].append(pod_class)
        # How many pods of each class have room held for them.
        self._served = Counter[PodClass]()
        self._held: dict[PodClass, list[tuple[SimulatedNode, Vector]]] = defaultdict(list)

    def leads(self, pod_class: PodClass) -> bool:
        return any(tally in self._followers for tally in pod_class.profile.feeds)

    def party(self, pod_class: PodClass) -> Party:
        """Its `targets` are those that suit and hold the class's next pod and all who follow it."""
        return self._party(pod_class, {pod_class}, 0)

    def hold(self, party: Party, node: SimulatedNode) -> None:
        """Keep the followers' room on their leader's node from the pods that are routed before them."""
        for follower, pods, size in party.shares:
            if holds(self._state.free[node], size):
                self._state.set_aside(node, size)
                self._served[follower] += pods
                self._held[follower].append((node, size))

    def release(self, follower: PodClass) -> None:
        self._served.pop(follower, 0)
        for node, size in self._held.pop(follower, ()):
            self._state.set_aside(node, tuple(-amount for amount in size))

    def release_all(self) -> None:
        for follower in list(self._held):
            self.release(follower)

    def _party(self, pod_class: PodClass, seen: set[PodClass], depth: int) -> Party:
        state, profile = self._state, pod_class.profile
        targets = state.targets.passing(*profile.node_rules)
        for rule in profile.pod_rules:
            if not isinstance(rule, Affinity):
                targets &= rule.allowed(state.counts, 0)
        alone = targets = self._holding(pod_class.size, targets)
        shares: list[tuple[PodClass, int, Vector]] = []
        copies = 1
        for tally in profile.feeds if depth < _DEPTH else ():
            followers = self._followers.get(tally, [])
            # Pods that all follow each other go where the first one goes.
            is_group = pod_class in followers and state.counts[tally].is_empty
            if is_group and tally.is_local:
                copies = self._waiting[pod_class]
            elif is_group:
                targets = narrowed_if_any(
                    targets, self._domains(tally, alone, pod_class.size, self._waiting[pod_class])
                )
            leaders = 1 if is_group else sum(self._waiting[feeder] for feeder in self._feeders[tally])
            for follower in followers:
                unserved = 0 if follower in seen else self._waiting[follower] - self._served[follower]
                if not unserved:
                    continue
                seen.add(follower)
                theirs, pods = self._party(follower, seen, depth + 1), -(-unserved // max(1, leaders))
                if tally.is_local:
                    targets = narrowed_if_any(targets, theirs.targets)
                    shares.append(
                        (follower, pods, _sum([theirs.size], 1 if self._is_group(follower) else pods))
                    )
                else:
                    targets = narrowed_if_any(
                        targets, self._domains(tally, theirs.targets, theirs.size, pods)
                    )
        size = _sum([_sum([pod_class.size], copies), *(share for *_, share in shares)])
        # If no node holds them all, a new one can at least be a large one.
        return Party(self._holding(size, targets) or targets & self._offer_table.everything, size, shares)

    def _is_group(self, pod_class: PodClass) -> bool:
        """Whether one pod's party already holds all the others of its class."""
        return any(
            tally.is_local
            and pod_class in self._followers.get(tally, ())
            and self._state.counts[tally].is_empty
            for tally in pod_class.profile.feeds
        )

    def _holding(self, size: Vector, among: Mask) -> Mask:
        return self._offer_table.serving(size, among) & self._launchable | self._state.roomy(size) & among

    def _domains(self, tally: Tally, among: Mask, size: Vector, pods: int) -> Mask:
        """The domains in which `among` has room for so many pods. Failing that, for any."""
        state = self._state

        def suffices(own: Mask) -> bool:
            if own & self._offer_table.everything:
                return True
            rooms = (state.free[state.node_at(position)] for position in members(own).tolist())
            return pods <= sum(
                min(free // amount for free, amount in zip(room, size, strict=True) if amount)
                for room in rooms
            )

        domains = [domain for domain in state.targets.by_value(tally.key).values() if domain & among]
        return union(domain for domain in domains if suffices(domain & among)) or union(domains) or EVERYWHERE


def _followed(pod_class: PodClass) -> Iterator[Tally]:
    return (rule.tally for rule in pod_class.profile.pod_rules if isinstance(rule, Affinity))


def _feeders(pod_classes: Iterable[PodClass]) -> dict[Tally, list[PodClass]]:
    found = defaultdict(list)
    for pod_class in pod_classes:
        for tally in pod_class.profile.feeds:
            found[tally].append(pod_class)
    return found


def _sum(sizes: list[Vector], times: int = 1) -> Vector:
    return tuple(min(HUGE, times * sum(amounts)) for amounts in zip(*sizes, strict=True))
