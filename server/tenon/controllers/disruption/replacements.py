"""Launches an instance's replacement, under a name that a restart arrives at too."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tenon.controllers.disruption import nodes
from tenon.controllers.disruption.lanes import Lane
from tenon.controllers.disruption.parts import Parts
from tenon.controllers.disruption.pods import Pod
from tenon.controllers.disruption.recorder import Step
from tenon.controllers.disruption.sizing import requirements_for, resources_for
from tenon.kube.nodes import Node
from tenon.model.errors import NoCapacity, TenonError, Unavailable
from tenon.model.frozen import FrozenMap
from tenon.model.instances import DELETED_MARK, Claim, Instance
from tenon.model.quantity import CPU, MEMORY, Resources

# Marks on a replacement: the old instance's id, and `true` until its own Node has been seen Ready.
REPLACES = "replaces"
ON_TRIAL = "on-trial"

_MOST_ATTEMPTS = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 30, 300


def launch_name(old_id: str, failures: int) -> str:
    return f"replace-{old_id}-{failures + 1}"


def is_gone(instance: Instance) -> bool:
    return instance.is_terminating or DELETED_MARK in instance.marks


@dataclass(slots=True)
class _Wish:
    # None once the launch has been answered.
    claim: Claim | None
    is_last: bool
    pause: float
    not_before: float = 0


class Replacements:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._app = parts, parts.app
        self._wishes: dict[str, _Wish] = {}
        self._index: tuple[int, dict[str, list[Instance]]] = (-1, {})
        self.lane = Lane("launch", 4, self._launch, parts.app.stopping)

    def of(self, old_id: str) -> list[Instance]:
        """Oldest first, with those that have lately been terminated."""
        inventory = self._app.cloud.inventory
        if (version := inventory.version) != self._index[0]:
            found = defaultdict(list)
            for each in (record.instance for record in inventory.records()):
                if REPLACES in each.marks:
                    found[each.marks[REPLACES]].append(each)
            self._index = (version, found)
        return sorted(self._index[1].get(old_id, ()), key=lambda each: (each.launched_at, each.id))

    def is_launching(self, old_id: str) -> bool:
        wish = self._wishes.get(old_id)
        return wish is not None and wish.claim is not None

    def forget(self, old_id: str) -> None:
        self._wishes.pop(old_id, None)

    def want(self, old: Instance, node: Node, pods: Sequence[Pod]) -> None:
        """Asked again and again while the node keeps running. It launches when there is reason to."""
        wish = self._wishes.get(old.id)
        if wish and (wish.claim or self._app.clock.monotonic() < wish.not_before):
            return
        if (failures := self._failures(old, node)) is None:
            return
        if failures >= _MOST_ATTEMPTS:
            message = f"{failures} replacements have failed, so no more are launched"
            self._parts.record(old, Step.SKIPPED, message, "attempts")
        else:
            pause = min(_LONGEST_PAUSE, 2 * wish.pause) if wish else _FIRST_PAUSE
            self._wish(old, node, pods, failures, _Wish(None, False, pause))

    def want_now(self, old: Instance, node: Node, pods: Sequence[Pod], *, pods_are_all: bool) -> None:
        """One try, for a node that is already being emptied."""
        wish = self._wishes.get(old.id)
        if (
            not (wish and (wish.claim or wish.is_last))
            and (failures := self._failures(old, node)) is not None
        ):
            least = {} if pods_are_all else {name: old.allocatable[name] for name in (CPU, MEMORY)}
            self._wish(old, node, pods, failures, _Wish(None, True, _LONGEST_PAUSE), least)

    def _failures(self, old: Instance, node: Node) -> int | None:
        """How many replacements have come to nothing. None while one lives."""
        launched = self.of(old.id)
        if not all(map(is_gone, launched)):
            return None
        written = node.annotations.get(nodes.FAILED_REPLACEMENTS, "")
        failures = int(written) if written.isdecimal() and len(written) == 1 else 0
        while any(each.name.startswith(launch_name(old.id, failures)) for each in launched):
            failures += 1
        if failures:
            # EC2 forgets a terminated instance, and its name must not be used again.
            self._parts.writer.annotate(node, {nodes.FAILED_REPLACEMENTS: str(failures)})
        return failures

    def _wish(
        self,
        old: Instance,
        node: Node,
        pods: Sequence[Pod],
        failures: int,
        wish: _Wish,
        least: dict[str, int] | None = None,
    ) -> None:
        try:
            pool, _ = self._app.manifests.current.bind(old.node_pool)
            resources = resources_for(old, pods)
            wish.claim = Claim(
                name=launch_name(old.id, failures),
                node_pool=old.node_pool,
                requirements=requirements_for(old, node, pods, pool),
                resources=resources + (Resources(least or {}) - resources),
                marks=FrozenMap({REPLACES: old.id, ON_TRIAL: "true"}),
            )
        except TenonError as error:
            self._give_up(old, wish, error)
        self._wishes[old.id] = wish
        self.lane.wake(old.id)

    def _launch(self, old_id: str) -> None:
        wish, old = self._wishes.get(old_id), self._parts.instance(old_id)
        if not (wish and wish.claim and old):
            return
        if not all(map(is_gone, self.of(old_id))):
            wish.claim = None  # A launch that was in doubt has shown.
            return
        threats = self._parts.threats(old)
        if is_gone(old) and not (wish.is_last or threats.urgent or threats.was_urgent):
            self._parts.record(old, Step.SKIPPED, f"{old.id} was deleted before the launch", "deleted")
            wish.claim = None
            return
        failure: TenonError = NoCapacity("no node group of its pool can hold the pods")
        for claim in self._app.adapt_replacement(old, replace(wish.claim, avoid=self._warned_pools())):
            try:
                (new,) = self._app.cloud.create(claim, self._app.manifests.current).instances
            except Unavailable:
                raise  # It may have launched, so only the same name is safe.
            except TenonError as error:
                failure = error
            else:
                message = f"Launched {new.id}, {new.capacity_type} {new.instance_type} in {new.zone}"
                self._parts.record(old, Step.LAUNCHED, message, new.id)
                wish.claim = None
                return
        self._give_up(old, wish, failure)

    def _give_up(self, old: Instance, wish: _Wish, error: TenonError) -> None:
        self._parts.record(old, Step.NOT_REPLACED, f"Cannot launch a replacement: {error}", error.reason)
        wish.not_before, wish.claim = self._app.clock.monotonic() + wish.pause, None

    def _warned_pools(self) -> frozenset[tuple[str, str]]:
        """A warning counts for as long as EC2 lists its instance: about an hour beyond its end."""
        instances = (record.instance for record in self._app.cloud.inventory.records())
        return frozenset(
            (each.instance_type, each.zone) for each in instances if self._parts.threats(each).warns_of_pool
        )
