"""Routes, packs and proves, again and again, until no more pods can be placed."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tenon.scheduler.packing.load import Purchase
from tenon.scheduler.packing.pack import Packer
from tenon.scheduler.placing.replay import proven, replay, spent
from tenon.scheduler.placing.routing import Bundle, Router
from tenon.scheduler.placing.stand_ins import StandIns
from tenon.scheduler.placing.state import Seat, State
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.world import Kind, World

# When a round does harm, its kinds are tried one at a time. Each try replays every pod, so they are rationed.
_REPLAYED_PODS = 200_000


def waiting_in(state: State, kinds: Iterable[Kind]) -> dict[Kind, int]:
    seated = Counter([seat.kind for seat in state.seats])
    return {kind: left for kind in kinds if (left := len(kind.names) - seated[kind])}


def merit(world: World, state: State) -> list[int]:
    """Pods placed at each priority, highest first, so that lists compare as layouts do."""
    placed = Counter([seat.kind.template.priority for seat in state.seats])
    return [
        placed[priority]
        for priority in sorted({kind.template.priority for kind in world.kinds}, reverse=True)
    ]


class Rounds:
    def __init__(self, world: World, stand_ins: StandIns, packer: Packer, *, preferences: bool) -> None:
        self._world, self._stand_ins, self._packer, self._preferences = world, stand_ins, packer, preferences
        self._state = State(world)
        self._spend_by_zone: dict[str, float] = defaultdict(float)
        # Whether some pod that was routed to a new node did not get it.
        self.fell_short = False

    def run(self, stages: Iterable[list[Kind]]) -> State:
        """Place the kinds of each stage before looking at the next."""
        kinds: list[Kind] = []
        for stage in stages:
            kinds += stage
            if not self._place(kinds):
                tries = _REPLAYED_PODS // (len(self._state.seats) + len(self._world.existing) + 500)
                for kind in list(waiting_in(self._state, kinds))[:tries]:
                    self._place([kind])
        # kube-scheduler knows nothing of unlaunched nodes or of minValues, so bind whatever it would.
        if waiting := waiting_in(self._state, kinds):
            Router(self._world, self._state, waiting, 0, preferences=self._preferences, min_values=None).run()
        return self._state

    def _place(self, kinds: list[Kind]) -> bool:
        """Run rounds while they help. False if the last one wanted nodes that would have done no good."""
        world = self._world
        while waiting := waiting_in(self._state, kinds):
            state = self._state
            seats, before = list(state.seats), merit(world, state)
            budget = spent(world, state.planned)
            router = Router(
                world,
                state,
                waiting,
                budget.launchable,
                preferences=self._preferences,
                min_values=self._stand_ins,
            )
            router.run()
            if not router.bundles:
                return True
            nodes = self._buy(router.bundles, state)
            added = [
                Seat(kind, node, suitable)
                for kind, place, suitable in router.tickets
                if (node := place if isinstance(place, Node) else nodes.get(place))
            ]
            self._state = proven(
                world, self._stand_ins, [*state.planned, *dict.fromkeys(nodes.values())], seats + added
            )
            self.fell_short |= len(self._state.seats) < len(seats) + len(router.tickets)
            if merit(world, self._state) <= before:
                self._state = replay(world, state.planned, seats)
                return False
        return True

    def _buy(self, bundles: list[Bundle], state: State) -> dict[Bundle, Node]:
        world = self._world
        by_shape = defaultdict(list)
        for bundle in reversed(bundles):
            by_shape[bundle.shape].append(bundle)
        queue = [bundle.shape for bundle in bundles]
        nodes = {}
        for purchase in self._packer(queue, world.catalog, spent(world, state.planned), world.progress.tick):
            node = world.launch(self._in_emptiest_zone(purchase))
            for shape, copies in purchase.contents:
                alike = by_shape[shape]
                for _ in range(copies):
                    nodes[alike.pop()] = node
        return nodes

    def _in_emptiest_zone(self, purchase: Purchase) -> int:
        """Where neither price nor any rule chooses a zone, do not put every node in the first."""
        offers, twins = self._world.catalog.offers, self._stand_ins.in_other_zones(purchase.offer)
        if len(twins) > 1:
            twins = [
                twin for twin in twins if all(shape.offers >> twin & 1 for shape, _ in purchase.contents)
            ]
        chosen = min(twins, key=lambda twin: self._spend_by_zone[offers[twin].offering.zone])
        self._spend_by_zone[offers[chosen].offering.zone] += offers[chosen].price
        return chosen
