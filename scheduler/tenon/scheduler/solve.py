"""The solver's entry point."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

from tenon.scheduler.packing.pack import Packer, pack
from tenon.scheduler.placing.rounds import Rounds, merit
from tenon.scheduler.placing.stand_ins import StandIns
from tenon.scheduler.placing.state import State
from tenon.scheduler.plan import Cause, Placement, Plan, Unschedulable
from tenon.scheduler.problem import Problem
from tenon.scheduler.report.bound import lower_bound
from tenon.scheduler.report.explain import Explainer
from tenon.scheduler.report.nodes import NodeWriter
from tenon.scheduler.report.warnings import capabilities_left_off
from tenon.scheduler.world import Progress, World

# Placing each priority by itself costs a round for each.
_MOST_STAGES = 8


def solve(
    problem: Problem, progress: Callable[[int, int], None] | None = None, packer: Packer = pack
) -> Plan:
    """Plan the pending pods. `progress` is often told how many are settled and how many there are."""
    with _no_garbage_collection():
        world = World(problem, Progress(progress, len(problem.pending)))
        stand_ins = StandIns(world)
        state = max(_layouts(world, stand_ins, packer), key=lambda layout: merit(world, layout))
        plan = _plan(world, state, stand_ins)
    world.progress.finish()
    return plan


def _layouts(world: World, stand_ins: StandIns, packer: Packer) -> Iterator[State]:
    """Usually one. Where pods lost their nodes to limits or to each other, another try may place more."""
    first = Rounds(world, stand_ins, packer, preferences=True)
    yield (state := first.run([world.kinds]))
    if not first.fell_short or len(state.seats) == sum(len(kind.names) for kind in world.kinds):
        return
    if any(kind.profile.preferences for kind in world.kinds):
        yield Rounds(world, stand_ins, packer, preferences=False).run([world.kinds])
    by_priority = sorted(world.kinds, key=lambda kind: -kind.template.priority)
    stages = [list(level) for _, level in groupby(by_priority, key=lambda kind: kind.template.priority)]
    if 1 < len(stages) <= _MOST_STAGES:
        yield Rounds(world, stand_ins, packer, preferences=True).run(stages)


def _plan(world: World, state: State, stand_ins: StandIns) -> Plan:
    writer = NodeWriter(world, state, stand_ins)
    planned = writer.planned()
    node_names = {node: node.name for node in world.existing} | {
        node: described.name for node, described in planned.items()
    }
    names = {kind: iter(kind.names) for kind in world.kinds}
    placements = tuple([Placement(next(names[kind]), node_names[node]) for kind, node, _ in state.seats])
    placed = Counter([seat.kind for seat in state.seats])

    refused: dict[str, Unschedulable] = {}
    if short := [kind for kind in world.kinds if placed[kind] < len(kind.names)]:
        explainer = Explainer(world, state)
        for kind in short:
            verdict = explainer.explain(kind)
            refused |= {name: Unschedulable(name, *verdict) for name in names[kind]}
    unschedulable = tuple(
        refused.get(name) or Unschedulable(name, template.blocked, Cause.BLOCKED)
        for name, template in world.problem.pending
        if template.blocked or name in refused
    )
    warnings = (*world.problem.warnings, *capabilities_left_off(world, state), *writer.warnings)
    return Plan(
        tuple(planned.values()),
        placements,
        unschedulable,
        tuple(dict.fromkeys(warnings)),
        lower_bound(world, placed),
    )


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The solver makes many objects and few cycles. Scanning them all makes large plans superlinear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
