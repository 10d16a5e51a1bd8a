"""Gives each pod, in order, a node that has room or else the offers that a new one may come from.

A pod that some later rule counts is held to one domain of that rule. Beyond that, it keeps all its choice,
so the packer is free to put it with any other pods and the order still binds.
"""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from operator import add

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.load import Item, Load
from tenon.scheduler.placing.following import Leaders
from tenon.scheduler.placing.order import in_order
from tenon.scheduler.placing.search import Search
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.steering import followers_reach, min_values_traps, stranding_offers
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.index import NAME
from tenon.scheduler.targets.masks import EVERYWHERE, Mask, lowest, narrowed_if_any
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.offer_table import Vector, holds


@dataclass(slots=True, eq=False)
class Bundle:
    """Pods that will share a new node. Only affinity by hostname makes one of more than a single pod."""

    item: Item


Assignment = tuple[PodClass, SimulatedNode | Bundle, Mask]


class Router:
    """Binds pods to the state's nodes. If it makes any bundle, the state's counts are no longer exact."""

    def __init__(
        self,
        compiled: CompiledProblem,
        state: SimulatedCluster,
        waiting: dict[PodClass, int],
        launchable: Mask,
        *,
        preferences: bool,
        min_values: Substitutes | None,
        followed: Collection[Tally] = (),
    ) -> None:
        """With `min_values`, no pod joins a planned node if that would break its pool's minValues.

        The pods that feed a `followed` tally go where their followers fit, even if that takes a new node.
        """
        self.assignments: list[Assignment] = []
        self.bundles: list[Bundle] = []
        self._compiled, self._offer_table, self._state = compiled, compiled.offer_table, state
        self._waiting, self._launchable = dict(waiting), launchable
        self._preferences, self._substitutes = preferences, min_values
        # How many of the classes still waiting have a rule that reads each tally.
        self._readers = Counter(
            rule.tally for pod_class in waiting for rule in pod_class.profile.between_pods
        )
        self._followers = followers_reach(state, waiting, launchable)
        self._leaders = Leaders(compiled, state, self._waiting, launchable, followed)
        self._stranding = stranding_offers(compiled, state, waiting, launchable) | min_values_traps(
            compiled, waiting
        )
        self._cells: dict[frozenset[Tally] | None, Mask] = {}
        self._hosts: dict[Tally, deque[Bundle]] = {t: deque() for t in self._followers if t.is_local}
        self._suitable = {
            p: state.targets.passing(*p.node_rules) for p in {pod_class.profile for pod_class in waiting}
        }

    def run(self) -> None:
        stuck: list[PodClass] = []
        ordered = in_order(self._compiled, self._waiting, self._launchable)
        for _, level in groupby(ordered, key=lambda pod_class: pod_class.template.priority):
            # Another pod's place can be what a spread or an affinity was waiting for.
            stuck += level
            before = -1
            while stuck and before < len(self.assignments):
                before = len(self.assignments)
                stuck = [
                    pod_class
                    for pod_class in stuck
                    if not self._route(pod_class) and pod_class.profile.may_wait
                ]
        self._leaders.release_all()
        for bundle in dict.fromkeys(host for hosts in self._hosts.values() for host in hosts):
            bundle.item = bundle.item._replace(offers=self._preferred(bundle.item.size, bundle.item.offers))

    def _route(self, pod_class: PodClass) -> bool:
        """Place as many pods of the class as can be placed now, and tell whether that was all."""
        profile, state = pod_class.profile, self._state
        self._leaders.release(pod_class)
        suitable, leads = self._suitable[profile], self._leaders.leads(pod_class)
        offers = self._offer_table.serving(pod_class.size, suitable) & self._launchable
        nodes = state.roomy(pod_class.size) & suitable
        # Where the pods that have affinity to this one could follow it.
        favoured = EVERYWHERE
        for tally in profile.feeds:
            if self._readers[tally] and tally in self._followers:
                favoured = narrowed_if_any(favoured, self._followers[tally])
        while self._waiting[pod_class]:
            if not len(self.assignments) % 512:
                self._compiled.progress.tick()
            search = Search.required(profile, state.counts, suitable, offers | nodes)
            party = self._leaders.party(pod_class) if leads else None
            if party:
                led = search._replace(allowed=search.allowed & party.targets)
                if self._find(pod_class, led, nodes, offers, favoured) is not None:
                    search = led
            if (found := self._choose(pod_class, search, nodes, offers, favoured)) is None:
                return False
            search, place = found
            if isinstance(place, SimulatedNode):
                is_bound = self._bind(pod_class, place, search)
                if is_bound and party:
                    self._leaders.hold(party, place)
                if not is_bound or not holds(state.free[place], pod_class.size):
                    nodes ^= 1 << state.position[place]
            elif isinstance(place, Bundle):
                self._join(pod_class, place, search, favoured)
            else:
                self._start(pod_class, place, search, favoured)
        for rule in profile.between_pods:
            self._readers[rule.tally] -= 1
        return True

    def _choose(
        self, pod_class: PodClass, search: Search, nodes: Mask, offers: Mask, favoured: Mask
    ) -> tuple[Search, SimulatedNode | Bundle | Mask] | None:
        """The pod's place, and the search as its preferences have narrowed it."""
        profile, state = pod_class.profile, self._state
        if nominated := pod_class.template.rules.nominated:
            nodes = narrowed_if_any(nodes & search.alone(), state.targets.by_value(NAME).get(nominated, 0))
        if (place := self._find(pod_class, search, nodes, offers, favoured)) is None:
            return None
        if isinstance(place, SimulatedNode) and place.offer < 0:
            # kube-scheduler binds the pod at once, so no node is launched for a preference.
            offers = 0
        for rule in profile.preferences if self._preferences else ():
            narrower = search.narrowed(rule, profile, state.counts, offers | nodes)
            if (better := self._find(pod_class, narrower, nodes, offers, favoured)) is not None:
                search, place = narrower, better
        return search, place

    def _find(
        self, pod_class: PodClass, search: Search, nodes: Mask, offers: Mask, favoured: Mask
    ) -> SimulatedNode | Bundle | Mask | None:
        alone = search.alone()
        if nodes := nodes & alone:
            return self._state.node_at(lowest(narrowed_if_any(nodes, favoured)))
        if offers & alone and self._usable(pod_class.size, alone):
            return alone & self._offer_table.everything
        if search.companions and offers & search.allowed:
            hosts = max((self._hosts[tally] for tally, _ in search.companions), key=len)
            for _ in range(len(hosts)):
                if self._joined(pod_class, hosts[0], search):
                    return hosts[0]
                hosts.rotate(-1)
        return None

    def _bind(self, pod_class: PodClass, node: SimulatedNode, search: Search) -> bool:
        state, suitable = self._state, search.suitable & self._offer_table.everything
        if self._substitutes and node.offer >= 0 and self._offer_table.min_values.governed >> node.offer & 1:
            used = tuple(map(add, state.used(node), pod_class.size))
            if not self._offer_table.min_values.allowed(
                self._substitutes.holding(node, used, state.suitable[node] & suitable)
            ):
                return False
        state.bind(Binding(pod_class, node, suitable))
        self._assign(pod_class, [node], search)
        return True

    def _start(self, pod_class: PodClass, offers: Mask, search: Search, favoured: Mask) -> None:
        live = [tally for tally in pod_class.profile.feeds if self._readers[tally]]
        followed = [tally for tally in live if tally in self._hosts]
        pinned = self._pinned(live, pod_class.size, offers, favoured)
        item = Item(
            pod_class.size,
            # A bundle that others may join keeps every pool open to them until the end.
            pinned if followed else self._preferred(pod_class.size, pinned),
            tuple([(tally, 1) for tally in live if tally.is_local]),
            search.caps,
        )
        # If this pod has changed no count, the rest of its class would all be told the same.
        alike = not followed and all(tally.is_local for tally in live)
        bundles = [Bundle(item) for _ in range(self._waiting[pod_class] if alike else 1)]
        self.bundles += bundles
        self._assign(pod_class, bundles, search)
        self._host(bundles[0], followed)

    def _join(self, pod_class: PodClass, bundle: Bundle, search: Search, favoured: Mask) -> None:
        item = self._joined(pod_class, bundle, search)
        assert item
        live = [tally for tally in pod_class.profile.feeds if self._readers[tally]]
        self._host(bundle, [t for t in live if t in self._hosts and t not in dict(bundle.item.feeds)])
        bundle.item = item._replace(offers=self._pinned(live, item.size, item.offers, favoured))
        self._assign(pod_class, [bundle], search)
        for tally, _ in search.companions:
            # Taking turns keeps the bundles small, and so easy to pack.
            self._hosts[tally].rotate(-1)

    def _joined(self, pod_class: PodClass, bundle: Bundle, search: Search) -> Item | None:
        load = Load.of(((bundle.item, 1),))
        offers = search.allowed
        for tally, met in search.companions:
            if tally not in load.counts:
                offers &= met
        feeds = tuple(
            (tally, 1) for tally in pod_class.profile.feeds if tally.is_local and self._readers[tally]
        )
        if not load.admits(item := Item(pod_class.size, offers, feeds, search.caps), 1):
            return None
        load.add(item, 1)
        return load.as_item() if self._usable(load.used, load.offers) else None

    def _host(self, bundle: Bundle, followed: list[Tally]) -> None:
        for tally in followed:
            self._hosts[tally].append(bundle)
            self._state.counts[tally].is_empty = False

    def _assign(
        self, pod_class: PodClass, places: list[SimulatedNode] | list[Bundle], search: Search
    ) -> None:
        suitable = search.suitable & self._offer_table.everything
        self.assignments += [(pod_class, place, suitable) for place in places]
        self._waiting[pod_class] -= len(places)

    def _pinned(self, live: list[Tally], size: Vector, offers: Mask, favoured: Mask) -> Mask:
        """Count the pod where its cheapest offer is, and keep only the offers that would count alike."""
        if not live:
            return offers
        if self._usable(size, offers & favoured):
            offers &= favoured
        if not (wide := [tally for tally in live if not tally.is_local]):
            return offers
        usable = self._usable(size, self._preferred(size, offers))
        # Two keys cut the offers into many cells, each of which needs a node, so reuse a cell where possible.
        cells = frozenset(wide) if any(tally.key != wide[0].key for tally in wide) else None
        position = lowest(narrowed_if_any(usable, self._cells.get(cells, 0)))
        for tally in wide:
            domain_counts = self._state.counts[tally]
            if (
                domain_counts.counted >> position & 1
                and (value := self._offer_table.offers[position].label(tally.key)) is not None
            ):
                offers &= domain_counts.counted & self._offer_table.targets.by_value(tally.key)[value]
                domain_counts.add(value)
            else:
                offers &= ~domain_counts.counted
        if cells:
            self._cells[cells] = self._cells.get(cells, 0) | offers
        return offers

    def _preferred(self, size: Vector, offers: Mask) -> Mask:
        """Those of the offers that are in the heaviest pools that can serve."""
        offer_table = self._offer_table
        if not (usable := self._usable(size, offers)):
            return offers
        offers &= offer_table.heaviest_tier(usable) & offer_table.available
        if governed := offers & offer_table.min_values.governed:
            offers &= ~governed | offer_table.whole_pools(usable)
        if offers & self._stranding and self._usable(size, offers & ~self._stranding):
            offers &= ~self._stranding
        return offers

    def _usable(self, size: Vector, offers: Mask) -> Mask:
        return self._offer_table.serving(size, offers) & self._launchable
