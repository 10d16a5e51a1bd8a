"""The solver's entry point."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

from tenon.scheduler.compiled import CompiledProblem, PodClass, Progress
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.free.reshape import Layout, reshaped
from tenon.scheduler.packing.pack import Packer, pack
from tenon.scheduler.placing.following import stranding_affinities
from tenon.scheduler.placing.rounds import Rounds, placed_by_priority, waiting_in
from tenon.scheduler.placing.state import SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.plan import Cause, Placement, Plan, Unschedulable
from tenon.scheduler.problem import MinValuesMode, Problem
from tenon.scheduler.report.bound import lower_bound
from tenon.scheduler.report.explain import Explainer
from tenon.scheduler.report.nodes import NodeReporter
from tenon.scheduler.report.warnings import about_free_placement, capabilities_left_off

# Placing each priority by itself costs a round for each.
_MOST_STAGES = 8


def solve(
    problem: Problem, progress: Callable[[int, int], None] | None = None, packer: Packer = pack
) -> Plan:
    """Plan the pending pods. `progress` is often told how many are settled and how many there are."""
    with no_garbage_collection():
        compiled = CompiledProblem(problem, Progress(progress, len(problem.pending)))
        substitutes = Substitutes(compiled)
        state = max(
            _layouts(compiled, substitutes, packer), key=lambda layout: placed_by_priority(compiled, layout)
        )
        is_free = problem.options.free_placement
        plan = _plan(
            compiled,
            reshaped(compiled, substitutes, packer, state) if is_free else Layout(state),
            substitutes,
        )
    is_relaxed = problem.min_values is MinValuesMode.RELAXED and compiled.offer_table.min_values.governed
    if is_relaxed and any(own.cause is not Cause.BLOCKED for own in plan.unschedulable):
        # A pod's spread or affinity can leave it fewer values than it has by itself.
        waived = solve(replace(problem, min_values=MinValuesMode.WAIVED), None, packer)
        plan = waived if len(waived.placements) > len(plan.placements) else plan
    compiled.progress.finish()
    return plan


def _layouts(
    compiled: CompiledProblem, substitutes: Substitutes, packer: Packer
) -> Iterator[SimulatedCluster]:
    """Usually one. Where pods lost their nodes to limits or to each other, another try may place more."""
    first = Rounds(compiled, substitutes, packer, preferences=True)
    yield (state := first.run([compiled.pod_classes]))
    if stranded := waiting_in(state, compiled.pod_classes):
        yield from _led_layouts(compiled, substitutes, packer, stranded)
    if not first.fell_short or len(state.bindings) == sum(
        len(pod_class.names) for pod_class in compiled.pod_classes
    ):
        return
    if any(pod_class.profile.preferences for pod_class in compiled.pod_classes):
        yield Rounds(compiled, substitutes, packer, preferences=False).run([compiled.pod_classes])
    by_priority = sorted(compiled.pod_classes, key=lambda pod_class: -pod_class.template.priority)
    stages = [
        list(level) for _, level in groupby(by_priority, key=lambda pod_class: pod_class.template.priority)
    ]
    if 1 < len(stages) <= _MOST_STAGES:
        yield Rounds(compiled, substitutes, packer, preferences=True).run(stages)


def _led_layouts(
    compiled: CompiledProblem, substitutes: Substitutes, packer: Packer, stranded: dict[PodClass, int]
) -> Iterator[SimulatedCluster]:
    """Tries with the leaders of stranded pods steered. That can strand others, so there may be a second."""
    followed: frozenset[Tally] = frozenset()
    for _ in range(2):
        if not (more := stranding_affinities(compiled, stranded) - followed):
            return
        followed |= more
        rounds = Rounds(compiled, substitutes, packer, preferences=True, followed=followed)
        yield (state := rounds.run([compiled.pod_classes]))
        stranded = waiting_in(state, compiled.pod_classes)


def _plan(compiled: CompiledProblem, layout: Layout, substitutes: Substitutes) -> Plan:
    state = layout.state
    writer = NodeReporter(compiled, state, substitutes)
    planned = writer.planned()
    node_names = {node: node.name for node in compiled.existing} | {
        node: described.name for node, described in planned.items()
    }
    names = {pod_class: iter(pod_class.names) for pod_class in compiled.pod_classes}
    placements = tuple(
        [Placement(next(names[pod_class]), node_names[node]) for pod_class, node, _ in state.bindings]
    )
    placed = Counter([binding.pod_class for binding in state.bindings])

    refused: dict[str, Unschedulable] = {}
    if short := [pod_class for pod_class in compiled.pod_classes if placed[pod_class] < len(pod_class.names)]:
        explainer = Explainer(compiled, state)
        for pod_class in short:
            verdict = explainer.explain(pod_class)
            refused |= {name: Unschedulable(name, *verdict) for name in names[pod_class]}
    unschedulable = tuple(
        refused.get(name) or Unschedulable(name, template.blocked, Cause.BLOCKED)
        for name, template in compiled.problem.pending
        if template.blocked or name in refused
    )
    warnings = (
        *compiled.problem.warnings,
        *capabilities_left_off(compiled, state),
        *writer.warnings,
        *about_free_placement(layout.at_risk, layout.premium),
    )
    return Plan(
        tuple(planned.values()),
        placements,
        unschedulable,
        tuple(dict.fromkeys(warnings)),
        lower_bound(compiled, placed),
    )


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """The solver makes many objects and few cycles. Scanning them all makes large plans superlinear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
