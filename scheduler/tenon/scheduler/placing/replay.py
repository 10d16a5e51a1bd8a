"""Binds a layout's pods as kube-scheduler would, with every planned node there from the start.

Routing has to guess which nodes will exist. A node that is bought later can add a spread domain or a daemon,
and one that limits forbid can take a domain away. Only what passes here goes into a plan.
"""

from collections import deque
from collections.abc import Sequence

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.placing.stand_ins import StandIns
from tenon.scheduler.placing.state import Seat, State
from tenon.scheduler.sites.masks import lowest
from tenon.scheduler.sites.nodes import Node
from tenon.scheduler.world import World


def proven(world: World, stand_ins: StandIns, planned: Sequence[Node], seats: Sequence[Seat]) -> State:
    """The state with those of the seats that bind, on nodes that are no larger than they then need to be."""
    while True:
        state = replay(world, planned, seats)
        if len(state.seats) == len(seats):
            return state
        budget = spent(world, planned)
        resized: dict[Node, Node] = {}
        for node in dict.fromkeys(seat.node for seat in state.seats if seat.node.offer >= 0):
            budget = budget.after(world.catalog.offers[node.offer], -1)
            smaller = world.catalog.min_values.allowed(stand_ins.of(node, state)) & budget.launchable
            resized[node] = world.launch(lowest(smaller | 1 << node.offer))
            budget = budget.after(world.catalog.offers[resized[node].offer])
        planned = list(resized.values())
        seats = [seat._replace(node=resized.get(seat.node, seat.node)) for seat in state.seats]


def spent(world: World, planned: Sequence[Node]) -> Budget:
    budget = world.budget
    for node in planned:
        budget = budget.after(world.catalog.offers[node.offer])
    return budget


def replay(world: World, planned: Sequence[Node], seats: Sequence[Seat]) -> State:
    state = State(world, planned)
    counts = state.counts
    # Pods that were refused wait for others to bind. Those in one queue always get the same verdict.
    queues: dict[object, deque[Seat]] = {}

    def passes(seat: Seat) -> bool:
        bit = 1 << state.position[seat.node]
        return all(rule.allowed(counts, 0) & bit for rule in seat.kind.profile.required)

    def drain() -> None:
        before = -1
        while before < len(state.seats):
            before = len(state.seats)
            for key, queue in list(queues.items()):
                while queue and passes(queue[0]):
                    state.bind(queue.popleft())
                if not queue:
                    del queues[key]

    was_ruled = False
    for index, seat in enumerate(seats):
        rules = seat.kind.profile.required
        if was_ruled and not rules and queues:
            # The pods without rules come last so that they need not be counted; keep it so.
            drain()
        was_ruled = bool(rules)
        if not rules or passes(seat):
            state.bind(seat)
        else:
            verdict = tuple((rule.identity, seat.node.label(rule.tally.key)) for rule in rules)
            queues.setdefault(verdict, deque()).append(seat)
        if not index % 4096:
            world.progress.tick()
    drain()
    return state
