"""Binds a layout's pods as kube-scheduler would, with every planned node there from the start.

Routing has to guess which nodes will exist. A node that is bought later can add a spread domain or a daemon,
and one that limits forbid can take a domain away. Only what passes here goes into a plan.
"""

from collections import deque
from collections.abc import Sequence

from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import lowest
from tenon.scheduler.targets.nodes import SimulatedNode


def proven(
    compiled: CompiledProblem,
    substitutes: Substitutes,
    planned: Sequence[SimulatedNode],
    bindings: Sequence[Binding],
) -> SimulatedCluster:
    """The cluster with the bindings that pass every rule, on nodes no larger than they then need to be."""
    while True:
        state = replay(compiled, planned, bindings)
        if len(state.bindings) == len(bindings):
            return state
        budget = spent(compiled, planned)
        resized: dict[SimulatedNode, SimulatedNode] = {}
        for node in dict.fromkeys(binding.node for binding in state.bindings if binding.node.offer >= 0):
            budget = budget.after(compiled.offer_table.offers[node.offer], -1)
            smaller = compiled.offer_table.min_values.allowed(substitutes.of(node, state)) & budget.launchable
            resized[node] = compiled.launch(lowest(smaller | 1 << node.offer))
            resized[node].tenant = node.tenant
            budget = budget.after(compiled.offer_table.offers[resized[node].offer])
        planned = list(resized.values())
        bindings = [
            binding._replace(node=resized.get(binding.node, binding.node)) for binding in state.bindings
        ]


def spent(compiled: CompiledProblem, planned: Sequence[SimulatedNode]) -> Budget:
    budget = compiled.budget
    for node in planned:
        budget = budget.after(compiled.offer_table.offers[node.offer])
    return budget


def replay(
    compiled: CompiledProblem, planned: Sequence[SimulatedNode], bindings: Sequence[Binding]
) -> SimulatedCluster:
    state = SimulatedCluster(compiled, planned)
    counts = state.counts
    # Pods that were refused wait for others to bind. Those in one queue always get the same verdict.
    queues: dict[object, deque[Binding]] = {}

    def passes(binding: Binding) -> bool:
        bit = 1 << state.position[binding.node]
        return all(rule.allowed(counts, 0) & bit for rule in binding.pod_class.profile.required)

    def drain() -> None:
        before = -1
        while before < len(state.bindings):
            before = len(state.bindings)
            for key, queue in list(queues.items()):
                while queue and passes(queue[0]):
                    state.bind(queue.popleft())
                if not queue:
                    del queues[key]

    was_ruled = False
    for index, binding in enumerate(bindings):
        rules = binding.pod_class.profile.required
        if was_ruled and not rules and queues:
            # The pods without rules come last so that they need not be counted; keep it so.
            drain()
        was_ruled = bool(rules)
        if not rules or passes(binding):
            state.bind(binding)
        else:
            verdict = tuple((rule.identity, binding.node.label(rule.tally.key)) for rule in rules)
            queues.setdefault(verdict, deque()).append(binding)
        if not index % 4096:
            compiled.progress.tick()
    drain()
    return state
