"""Gives each pod, in order, a node that has room or else the offers that a new one may come from.

A pod that some later rule counts is held to one domain of that rule. Beyond that, it keeps all its choice,
so the packer is free to put it with any other pods and the order still binds.
"""

from collections import Counter, deque
from dataclasses import dataclass
from itertools import groupby
from operator import add

from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.load import Load, Shape
from tenon.scheduler.placing.order import in_order
from tenon.scheduler.placing.search import Search
from tenon.scheduler.placing.stand_ins import StandIns
from tenon.scheduler.placing.state import Seat, State
from tenon.scheduler.placing.steering import followers_reach, stranding_offers, tempting_offers
from tenon.scheduler.sites.catalog import Vector, holds
from tenon.scheduler.sites.masks import EVERYWHERE, Mask, lowest
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.world import Kind, World


@dataclass(slots=True, eq=False)
class Bundle:
    """Pods that will share a new node. Only affinity by hostname makes one of more than a single pod."""

    shape: Shape


Ticket = tuple[Kind, Node | Bundle, Mask]


class Router:
    """Binds pods to the state's nodes. If it makes any bundle, the state's counts are no longer exact."""

    def __init__(
        self,
        world: World,
        state: State,
        waiting: dict[Kind, int],
        launchable: Mask,
        *,
        preferences: bool,
        min_values: StandIns | None,
    ) -> None:
        """With `min_values`, no pod joins a planned node if that would break its pool's minValues."""
        self.tickets: list[Ticket] = []
        self.bundles: list[Bundle] = []
        self._world, self._catalog, self._state = world, world.catalog, state
        self._waiting, self._launchable = dict(waiting), launchable
        self._preferences, self._stand_ins = preferences, min_values
        # How many of the kinds still waiting have a rule that reads each tally.
        self._readers = Counter(rule.tally for kind in waiting for rule in kind.profile.between_pods)
        self._followers = followers_reach(state, waiting, launchable)
        self._stranding = stranding_offers(world, state, waiting, launchable) | tempting_offers(
            world, waiting
        )
        self._cells: dict[frozenset[Tally] | None, Mask] = {}
        self._hosts: dict[Tally, deque[Bundle]] = {t: deque() for t in self._followers if t.is_local}
        self._suitable = {p: state.sites.passing(*p.node_rules) for p in {kind.profile for kind in waiting}}

    def run(self) -> None:
        stuck: list[Kind] = []
        ordered = in_order(self._world, self._waiting, self._launchable)
        for _, level in groupby(ordered, key=lambda kind: kind.template.priority):
            # Another pod's place can be what a spread or an affinity was waiting for.
            stuck += level
            before = -1
            while stuck and before < len(self.tickets):
                before = len(self.tickets)
                stuck = [kind for kind in stuck if not self._route(kind) and kind.profile.may_wait]
        for bundle in dict.fromkeys(host for hosts in self._hosts.values() for host in hosts):
            bundle.shape = bundle.shape._replace(
                offers=self._preferred(bundle.shape.size, bundle.shape.offers)
            )

    def _route(self, kind: Kind) -> bool:
        """Place as many pods of the kind as can be placed now, and tell whether that was all."""
        profile, state = kind.profile, self._state
        suitable = self._suitable[profile]
        offers = self._catalog.serving(kind.size, suitable) & self._launchable
        nodes = state.roomy(kind.size) & suitable
        wish = EVERYWHERE
        for tally in profile.feeds:
            if self._readers[tally] and tally in self._followers:
                wish = wish & self._followers[tally] or wish
        while self._waiting[kind]:
            if not len(self.tickets) % 512:
                self._world.progress.tick()
            search = Search.required(profile, state.counts, suitable, offers | nodes)
            if (place := self._find(kind, search, nodes, offers, wish)) is None:
                return False
            for rule in profile.preferences if self._preferences else ():
                narrower = search.narrowed(rule, profile, state.counts, offers | nodes)
                if (better := self._find(kind, narrower, nodes, offers, wish)) is not None:
                    search, place = narrower, better
            if isinstance(place, Node):
                if not self._bind(kind, place, search) or not holds(state.free[place], kind.size):
                    nodes ^= 1 << state.position[place]
            elif isinstance(place, Bundle):
                self._join(kind, place, search, wish)
            else:
                self._start(kind, place, search, wish)
        for rule in profile.between_pods:
            self._readers[rule.tally] -= 1
        return True

    def _find(
        self, kind: Kind, search: Search, nodes: Mask, offers: Mask, wish: Mask
    ) -> Node | Bundle | Mask | None:
        alone = search.alone()
        if nodes := nodes & alone:
            return self._state.node_at(lowest(nodes & wish or nodes))
        if offers & alone and self._usable(kind.size, alone):
            return alone & self._catalog.everything
        if search.companions and offers & search.allowed:
            hosts = max((self._hosts[tally] for tally, _ in search.companions), key=len)
            for _ in range(len(hosts)):
                if self._joined(kind, hosts[0], search):
                    return hosts[0]
                hosts.rotate(-1)
        return None

    def _bind(self, kind: Kind, node: Node, search: Search) -> bool:
        state, suitable = self._state, search.suitable & self._catalog.everything
        if self._stand_ins and node.offer >= 0 and self._catalog.min_values.governed >> node.offer & 1:
            used = tuple(map(add, state.used(node), kind.size))
            if not self._catalog.min_values.allowed(
                self._stand_ins.holding(node, used, state.suitable[node] & suitable)
            ):
                return False
        state.bind(Seat(kind, node, suitable))
        self._issue(kind, [node], search)
        return True

    def _start(self, kind: Kind, offers: Mask, search: Search, wish: Mask) -> None:
        live = [tally for tally in kind.profile.feeds if self._readers[tally]]
        followed = [tally for tally in live if tally in self._hosts]
        pinned = self._pinned(live, kind.size, offers, wish)
        shape = Shape(
            kind.size,
            # A bundle that others may join keeps every pool open to them until the end.
            pinned if followed else self._preferred(kind.size, pinned),
            tuple([(tally, 1) for tally in live if tally.is_local]),
            search.caps,
        )
        # If this pod has changed no count, the rest of its kind would all be told the same.
        alike = not followed and all(tally.is_local for tally in live)
        bundles = [Bundle(shape) for _ in range(self._waiting[kind] if alike else 1)]
        self.bundles += bundles
        self._issue(kind, bundles, search)
        self._host(bundles[0], followed)

    def _join(self, kind: Kind, bundle: Bundle, search: Search, wish: Mask) -> None:
        shape = self._joined(kind, bundle, search)
        assert shape
        live = [tally for tally in kind.profile.feeds if self._readers[tally]]
        self._host(bundle, [t for t in live if t in self._hosts and t not in dict(bundle.shape.feeds)])
        bundle.shape = shape._replace(offers=self._pinned(live, shape.size, shape.offers, wish))
        self._issue(kind, [bundle], search)
        for tally, _ in search.companions:
            # Taking turns keeps the bundles small, and so easy to pack.
            self._hosts[tally].rotate(-1)

    def _joined(self, kind: Kind, bundle: Bundle, search: Search) -> Shape | None:
        load = Load.of(((bundle.shape, 1),))
        offers = search.allowed
        for tally, met in search.companions:
            if tally not in load.counts:
                offers &= met
        feeds = tuple((tally, 1) for tally in kind.profile.feeds if tally.is_local and self._readers[tally])
        if not load.admits(shape := Shape(kind.size, offers, feeds, search.caps), 1):
            return None
        load.add(shape, 1)
        return load.as_shape() if self._usable(load.used, load.offers) else None

    def _host(self, bundle: Bundle, followed: list[Tally]) -> None:
        for tally in followed:
            self._hosts[tally].append(bundle)
            self._state.counts[tally].is_empty = False

    def _issue(self, kind: Kind, places: list[Node] | list[Bundle], search: Search) -> None:
        suitable = search.suitable & self._catalog.everything
        self.tickets += [(kind, place, suitable) for place in places]
        self._waiting[kind] -= len(places)

    def _pinned(self, live: list[Tally], size: Vector, offers: Mask, wish: Mask) -> Mask:
        """Count the pod where its cheapest offer is, and keep only the offers that would count alike."""
        if not live:
            return offers
        if self._usable(size, offers & wish):
            offers &= wish
        if not (wide := [tally for tally in live if not tally.is_local]):
            return offers
        usable = self._usable(size, self._preferred(size, offers))
        # Two keys cut the offers into many cells, each of which needs a node, so reuse a cell where possible.
        cells = frozenset(wide) if any(tally.key != wide[0].key for tally in wide) else None
        position = lowest(usable & self._cells.get(cells, 0) or usable)
        for tally in wide:
            census = self._state.counts[tally]
            if (
                census.counted >> position & 1
                and (value := self._catalog.offers[position].label(tally.key)) is not None
            ):
                offers &= census.counted & self._catalog.sites.by_value(tally.key)[value]
                census.add(value)
            else:
                offers &= ~census.counted
        if cells:
            self._cells[cells] = self._cells.get(cells, 0) | offers
        return offers

    def _preferred(self, size: Vector, offers: Mask) -> Mask:
        """Those of the offers that are in the heaviest pools that can serve."""
        catalog = self._catalog
        if not (usable := self._usable(size, offers)):
            return offers
        offers &= catalog.heaviest_tier(usable) & catalog.available
        if governed := offers & catalog.min_values.governed:
            offers &= ~governed | catalog.whole_pools(usable)
        if offers & self._stranding and self._usable(size, offers & ~self._stranding):
            offers &= ~self._stranding
        return offers

    def _usable(self, size: Vector, offers: Mask) -> Mask:
        return self._catalog.serving(size, offers) & self._launchable
