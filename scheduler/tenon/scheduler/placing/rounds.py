"""Routes, packs and proves, again and again, until no more pods can be placed."""

from collections import Counter
from collections.abc import Collection, Iterable

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.tallies import Tally
from tenon.scheduler.packing.pack import Packer
from tenon.scheduler.placing.buying import Buyer
from tenon.scheduler.placing.replay import proven, replay, spent
from tenon.scheduler.placing.routing import Router
from tenon.scheduler.placing.state import Binding, SimulatedCluster
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.nodes import SimulatedNode

# When a round does harm, its pod classes are tried one at a time. A try replays every pod, so this caps them.
_REPLAYED_PODS = 200_000


def waiting_in(state: SimulatedCluster, pod_classes: Iterable[PodClass]) -> dict[PodClass, int]:
    bound = Counter([binding.pod_class for binding in state.bindings])
    return {pod_class: left for pod_class in pod_classes if (left := len(pod_class.names) - bound[pod_class])}


def placed_by_priority(compiled: CompiledProblem, state: SimulatedCluster) -> list[int]:
    """Pods placed at each priority, highest first, so that lists compare as layouts do."""
    placed = Counter([binding.pod_class.template.priority for binding in state.bindings])
    return [
        placed[priority]
        for priority in sorted(
            {pod_class.template.priority for pod_class in compiled.pod_classes}, reverse=True
        )
    ]


class Rounds:
    def __init__(
        self,
        compiled: CompiledProblem,
        substitutes: Substitutes,
        packer: Packer,
        *,
        preferences: bool,
        start: SimulatedCluster | None = None,
        followed: Collection[Tally] = (),
    ) -> None:
        self._compiled, self._substitutes, self._preferences = compiled, substitutes, preferences
        self._followed = followed
        self._state = start or SimulatedCluster(compiled)
        self._buyer = Buyer(compiled, substitutes, packer)
        # Whether some pod that was routed to a new node did not get it.
        self.fell_short = False

    def run(self, stages: Iterable[list[PodClass]]) -> SimulatedCluster:
        """Place the classes of each stage before looking at the next."""
        pod_classes: list[PodClass] = []
        for stage in stages:
            pod_classes += stage
            if not self._place(pod_classes):
                tries = _REPLAYED_PODS // (len(self._state.bindings) + len(self._compiled.existing) + 500)
                for pod_class in list(waiting_in(self._state, pod_classes))[:tries]:
                    self._place([pod_class])
        # kube-scheduler knows nothing of unlaunched nodes or of minValues, so bind whatever it would.
        if waiting := waiting_in(self._state, pod_classes):
            Router(
                self._compiled, self._state, waiting, 0, preferences=self._preferences, min_values=None
            ).run()
        return self._state

    def _place(self, pod_classes: list[PodClass]) -> bool:
        """Run rounds while they help. False if the last one wanted nodes that would have done no good."""
        compiled = self._compiled
        while waiting := waiting_in(self._state, pod_classes):
            state = self._state
            bindings, before = list(state.bindings), placed_by_priority(compiled, state)
            budget = spent(compiled, state.planned)
            router = Router(
                compiled,
                state,
                waiting,
                budget.launchable,
                preferences=self._preferences,
                min_values=self._substitutes,
                followed=self._followed,
            )
            router.run()
            if not router.bundles:
                return True
            nodes = self._buyer.nodes_for(router.bundles, router.assignments, budget)
            added = [
                Binding(pod_class, node, suitable)
                for pod_class, place, suitable in router.assignments
                if (node := place if isinstance(place, SimulatedNode) else nodes.get(place))
            ]
            self._state = proven(
                compiled,
                self._substitutes,
                [*state.planned, *dict.fromkeys(nodes.values())],
                bindings + added,
            )
            self.fell_short |= len(self._state.bindings) < len(bindings) + len(router.assignments)
            if placed_by_priority(compiled, self._state) <= before:
                self._state = replay(compiled, state.planned, bindings)
                return False
        return True
