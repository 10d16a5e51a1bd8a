"""The two hosts: a server, and a command that works alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tenon.kube.client import KubeRefused
from tenon.kube.resources import Resource
from tenon.model.documents import Document
from tenon.model.errors import AccessDenied, NodeClassNotReady, NotFound
from tenon.model.manifests import Manifests
from tenon.model.scheduling import SchedulingPolicy
from tenon.nodegroups.groups.group import Group
from tenon.nodegroups.groups.layout import Planner
from tenon.nodegroups.groups.needs import PodNeeds
from tenon.nodegroups.scaling.snapshot import GroupSnapshot, GroupState, GroupStatus
from tenon.nodegroups.supply import offers_of
from tenon.provider import Cloud, sharing_lookups
from tenon.scheduler.cores.planning import GroupRefusal
from tenon.scheduler.cores.refusals import claims_devices
from tenon.scheduler.plan import Cause
from tenon.scheduler.problem import PodTemplate
from tenon.server.aws import Aws
from tenon.server.inputs.store import ManifestStore, with_defaults
from tenon.server.options.autoscaler import AutoscalerOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.simulation.host import Facts, Groups, JudgedInstance
from tenon.server.simulation.locations import Locations

if TYPE_CHECKING:
    from tenon.nodegroups.controller import NodeGroups

_NODE_CLAIMS = Resource("karpenter.sh/v1", "nodeclaims", "NodeClaim", lambda raw: raw)
# The first that holds for any of a pool's suitable groups is the likeliest to pass.
_STOPPED = {
    GroupState.PAUSED: GroupRefusal(
        "the node groups that suit it are paused after failed launches", Cause.NO_CAPACITY
    ),
    GroupState.EXHAUSTED: GroupRefusal(
        "EC2 has no capacity just now for the node groups that suit it", Cause.NO_CAPACITY
    ),
    GroupState.AT_LIMIT: GroupRefusal(
        "its limits have no room for a node of any group that suits it", Cause.LIMIT_REACHED
    ),
    GroupState.OPEN: GroupRefusal(
        "Cluster Autoscaler cannot grow an empty node group for a pod that has ResourceClaims",
        Cause.MISCONFIGURED,
    ),
}


class ServerHost:
    def __init__(
        self, cloud: Cloud, store: ManifestStore, groups: "NodeGroups", *, has_cluster: bool
    ) -> None:
        self._cloud, self._store, self._groups, self._has_cluster = cloud, store, groups, has_cluster

    def facts(self) -> Facts:
        return Facts(self._has_cluster, self._store.given, self._store.current, self._groups.has_autoscaler)

    def instances(self, before: Manifests, after: Manifests) -> list[JudgedInstance]:
        both = [with_defaults(manifests, self._store.defaults) for manifests in (before, after)]
        with sharing_lookups():
            return [
                JudgedInstance(instance, *(self._drift(instance.provider_id, own) for own in both))
                for instance in self._cloud.instances()
                if not instance.is_leaving
            ]

    def _drift(self, provider_id: str, manifests: Manifests) -> str:
        try:
            return self._cloud.drift(provider_id, manifests)
        except (NodeClassNotReady, NotFound):
            return ""  # A missing pool or a faulty class is no reason to replace a node.

    def node_claims(self) -> list[Document]:
        return []  # Its own verdicts say more, and it needs no right to list them.

    def groups(
        self, manifests: Manifests, _: Locations, pods: Sequence[PodTemplate], policy: SchedulingPolicy
    ) -> Groups:
        edited = with_defaults(manifests, self._store.defaults)
        return _survey(self._groups.snapshot_for(edited, list(map(PodNeeds.of_template, pods)), policy), pods)


class CommandHost:
    def __init__(self, provider: Callable[[Locations], Aws], kube: KubeOptions) -> None:
        self._provider, self._kube = provider, kube

    def facts(self) -> Facts:
        return Facts(self._kube.enabled)

    def instances(self, _before: Manifests, _after: Manifests) -> list[JudgedInstance]:
        return []

    def node_claims(self) -> list[Document]:
        client = self._kube.connect()
        try:
            claims = _NODE_CLAIMS.fetch(client) if client else ()
            return [Document({**raw, "kind": _NODE_CLAIMS.kind}, "cluster") for raw in claims]
        except (AccessDenied, KubeRefused):
            return []  # They only sharpen what the Nodes say.

    def groups(
        self,
        manifests: Manifests,
        locations: Locations,
        pods: Sequence[PodTemplate],
        policy: SchedulingPolicy,
    ) -> Groups:
        aws = self._provider(locations)
        planner = Planner(aws.cloud, AutoscalerOptions().max_node_groups, patches_nodes=True, policy=policy)
        layout = planner.layout(with_defaults(manifests, aws.defaults), list(map(PodNeeds.of_template, pods)))
        return _survey(GroupSnapshot(layout, ()), pods)


def _survey(snapshot: GroupSnapshot, pods: Sequence[PodTemplate]) -> Groups:
    """Cluster Autoscaler judges a group by its template, which has only what all its types share."""
    problems = {
        pool: GroupRefusal(f"it has no node groups: {text.partition(': ')[2]}", Cause.MISCONFIGURED)
        for pool, text in snapshot.layout.problems.items()
    }
    usable, answer = dict[str, Group](), Groups([], {})
    for pod in pods:
        suitable = list(_suitable(snapshot, pod))
        growing = {
            status.id: group
            for status, group in suitable
            if status.state is GroupState.OPEN and (status.staying or not claims_devices(pod))
        }
        usable |= growing
        if not growing:
            states = {(group.pool.name, status.state) for status, group in suitable}
            answer.unserved[pod] = problems | {
                pool: why for state, why in reversed(_STOPPED.items()) for pool, own in states if own is state
            }
    answer.offers.extend(offers_of(list(usable.values())))
    return answer


def _suitable(snapshot: GroupSnapshot, pod: PodTemplate) -> Iterator[tuple[GroupStatus, Group]]:
    needs = PodNeeds.of_template(pod)
    for group in snapshot.layout.groups.values():
        if needs.is_served_by(group):
            yield snapshot.named(group.id), group
