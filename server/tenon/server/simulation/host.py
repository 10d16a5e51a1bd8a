"""What only the process that holds the provider knows: its manifests, its instances and its node groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from tenon.model.documents import Document
from tenon.model.instances import Instance
from tenon.model.manifests import Manifests
from tenon.model.scheduling import SchedulingPolicy
from tenon.scheduler.cores.planning import GroupRefusal
from tenon.scheduler.problem import PodTemplate, PoolOffer
from tenon.server.simulation.locations import Locations


class Facts(NamedTuple):
    has_cluster: bool
    # As a server's files have them, and with the defaults.
    given: Manifests = Manifests()
    current: Manifests = Manifests()
    # Cluster Autoscaler has called.
    has_autoscaler: bool = False

    def manifests(self, live: Manifests) -> Manifests:
        """The server would launch with its own pool, so that wins over a Karpenter's of the same name."""
        return live.overlaid(self.given if live.pools else self.current)


class JudgedInstance(NamedTuple):
    instance: Instance
    # IsDrifted's reason under the old manifests, and under the new ones.
    before: str
    after: str


class Groups(NamedTuple):
    # Of the groups that can grow for some of the pods.
    offers: list[PoolOffer]
    # For each pod that none can grow for, and by pool, what stops the groups that suit it.
    unserved: dict[PodTemplate, Mapping[str, GroupRefusal]]


class Host(Protocol):
    def facts(self) -> Facts: ...

    def instances(self, before: Manifests, after: Manifests) -> list[JudgedInstance]: ...

    def node_claims(self) -> list[Document]: ...

    def groups(
        self,
        manifests: Manifests,
        locations: Locations,
        pods: Sequence[PodTemplate],
        policy: SchedulingPolicy,
    ) -> Groups: ...
