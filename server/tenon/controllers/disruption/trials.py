"""A replacement either becomes Ready or is terminated, whatever has become of the node that it replaces."""

from collections.abc import Callable

from tenon.controllers.disruption.lanes import Lane
from tenon.controllers.disruption.nodes import DRAINING_SINCE
from tenon.controllers.disruption.parts import Parts
from tenon.controllers.disruption.pods import pods_on
from tenon.controllers.disruption.recorder import Step
from tenon.controllers.disruption.replacements import ON_TRIAL, REPLACES, Replacements, is_gone
from tenon.controllers.disruption.sizing import requests_of
from tenon.kube.nodes import Node
from tenon.model.instances import Instance

_UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
# Cluster Autoscaler's, on a node that it is removing. It need not cordon it too.
_SCALING_DOWN = "ToBeDeletedByClusterAutoscaler"


def is_on_trial(instance: Instance) -> bool:
    return instance.marks.get(ON_TRIAL) == "true"


def _devices_of(node: Node) -> set[str]:
    return {name for name, amount in node.capacity.items() if "/" in name and amount != "0"}


class Trials:
    def __init__(
        self,
        parts: Parts,
        replacements: Replacements,
        *,
        passed: Callable[[str], None],
        failed: Callable[[str], None],
    ) -> None:
        """`passed` is told the old instance's id, and `failed` the new one's."""
        self._parts, self._replacements, self._passed, self._failed = parts, replacements, passed, failed
        self.lane = Lane("trial", 2, self._judge, parts.app.stopping)

    def successor_of(self, old: Instance) -> Instance | None:
        """The replacement that can take the pods just now."""
        if not self._parts.nodes.synced.is_set():
            return None
        passed = (each for each in self._replacements.of(old.id) if not is_on_trial(each))
        return next((each for each in passed if self._is_ready(each, old)), None)

    def _judge(self, instance_id: str) -> None:
        parts, new = self._parts, self._parts.instance(instance_id)
        if not (new and is_on_trial(new) and parts.nodes.synced.is_set()) or is_gone(new):
            return
        old_id = new.marks.get(REPLACES, "")
        old = parts.instance(old_id)
        if self._is_ready(new, old):
            parts.app.cloud.terminator.mark([new.id], {ON_TRIAL: "false"})
            parts.record(old or new, Step.READY, f"The replacement {new.id} is Ready", new.id)
            self._passed(old_id)
        elif fault := self._fault_of(new, old):
            if self._is_in_use(new):
                # It was Ready while Tenon was not looking.
                parts.app.cloud.terminator.mark([new.id], {ON_TRIAL: "false"})
                return
            parts.record(old or new, Step.NOT_REPLACED, f"Terminating {new.id}, which {fault}", new.id)
            self._failed(new.id)

    def _is_in_use(self, new: Instance) -> bool:
        node = self._parts.node(new)
        pods = pods_on(self._parts.kube, node) if node else ()
        return any(pod.has_started and not pod.belongs_to_node for pod in pods)

    def _is_ready(self, new: Instance, old: Instance | None) -> bool:
        parts = self._parts
        node, old_node = parts.node(new), old and parts.node(old)
        if not (node and node.ready) or node.cordoned or is_gone(new) or parts.threats(new).urgent:
            return False
        pool = parts.app.manifests.current.pools.get(new.node_pool)
        passing = {
            _UNINITIALIZED,
            _SCALING_DOWN,
            *(each.key for each in (pool.startup_taints if pool else ())),
        }
        if any(each.key in passing and each.is_hard and each not in new.taints for each in node.taints):
            return False
        return not (old_node and self._lacks_devices(new, node, old_node))

    def _lacks_devices(self, new: Instance, node: Node, old_node: Node) -> bool:
        """A device plugin starts after the kubelet is Ready."""
        missing = _devices_of(old_node) - _devices_of(node)
        if not missing or not missing.isdisjoint(new.allocatable):
            return bool(missing)
        # Nothing promises these, and they may never come, so only a pod's need is reason to wait.
        moving = [pod for pod in pods_on(self._parts.kube, old_node) if not pod.belongs_to_node]
        requests = requests_of(moving)
        return any(requests[name] for name in missing)

    def _fault_of(self, new: Instance, old: Instance | None) -> str:
        parts, app = self._parts, self._parts.app
        timeout = app.options.interruptions.replacement_timeout_seconds
        if (app.clock.now() - new.launched_at).total_seconds() > timeout:
            return f"was not Ready within {timeout} s"
        living = [each for each in self._replacements.of(new.marks.get(REPLACES, "")) if not is_gone(each)]
        if living and min(living, key=is_on_trial).id != new.id:
            return "is a second replacement of one node"
        old_node = old and parts.node(old)
        if old_node and DRAINING_SINCE not in old_node.annotations and parts.threats(new).warns_of_pool:
            return "is at risk itself"
        return ""
