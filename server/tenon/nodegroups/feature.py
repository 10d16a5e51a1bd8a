"""Cluster Autoscaler's externalgrpc protocol."""

import structlog

from tenon.model.errors import TenonError, Unavailable
from tenon.model.instances import Claim, Instance, Launch
from tenon.model.manifests import Manifests
from tenon.nodegroups.gauges import Outdated, show_layout
from tenon.nodegroups.groups.group import GROUP_MARK
from tenon.nodegroups.groups.layout import Layout, Planner
from tenon.nodegroups.scaling.replacements import claims_for
from tenon.nodegroups.scaling.scaler import Scaler
from tenon.nodegroups.scaling.snapshot import GroupSnapshot
from tenon.server.app import App
from tenon.server.services.autoscaler import externalgrpc, listing

log = structlog.get_logger()

NOTICE = (
    "Cluster Autoscaler acts on neither drift nor expireAfter: under it, such instances stay until you "
    "replace them; see `tenon instances list`, tenon_instances_drifted and tenon_instances_expired"
)


def install(app: App) -> None:
    groups = _NodeGroups(app)
    service = externalgrpc.CloudProvider(groups.scaler, app.cloud.catalog, groups.note_client)
    app.rpc.add(externalgrpc.SERVICE, service)
    app.rpc.add(listing.SERVICE, listing.NodeGroupService(groups.roster_for))
    if not app.options.access.read_only:
        app.adapt_replacement = groups.adapt_replacement
        app.cloud.launch_listeners.append(groups.note_launch)
        app.on_load.append(groups.load)
        app.leader_jobs.every("node-groups", 0.5, groups.follow, at_once=True)
        app.leader_jobs.every("outdated-instances", 5, Outdated(app).count, at_once=True)


class _NodeGroups:
    """Until a client calls, the groups follow the manifests alone, and nothing is logged about them."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._planner = self._new_planner()
        self.scaler = Scaler(app.cloud, app.clock, app.stopping, self._plan)
        self._planned: Manifests | None = None
        self._has_client = False
        self._told: set[str] = set()
        self._names_in_doubt: set[str] = set()

    def _new_planner(self) -> Planner:
        app = self._app
        return Planner(app.cloud, app.options.autoscaler.max_node_groups, patches_nodes=app.nodes is not None)

    def _plan(self) -> Layout:
        self._planned = self._app.manifests.current
        return self._planner.layout(self._planned)

    def load(self) -> None:
        log.info(NOTICE)
        self.scaler.replan()

    def note_client(self) -> None:
        self._has_client = True

    def follow(self) -> None:
        if not self._has_client and self._planned is self._app.manifests.current:
            return
        layout = self.scaler.replan()
        if self._has_client:
            show_layout(layout)
            for problem in set(layout.problems.values()) - self._told:
                log.error("a NodePool has no node groups", error=problem)
            for warning in set(layout.warnings) - self._told:
                log.warning(warning)
            self._told = {*layout.problems.values(), *layout.warnings}

    def roster_for(self, inline_manifests: str) -> GroupSnapshot:
        if not inline_manifests:
            return self.scaler.roster_under(self.scaler.replan())
        manifests = self._app.manifests.for_request(inline_manifests)
        return self.scaler.roster_under(self._new_planner().layout(manifests))

    def note_launch(self, claim: Claim, result: Launch | TenonError) -> None:
        if isinstance(result, Unavailable) and GROUP_MARK in claim.marks:
            self._names_in_doubt.add(claim.name)
        else:
            self._names_in_doubt.discard(claim.name)

    def adapt_replacement(self, old: Instance, claim: Claim) -> list[Claim]:
        if GROUP_MARK not in old.marks:
            return [claim]
        used_names = {record.instance.name for record in self._app.cloud.inventory.records()}
        return claims_for(old, claim, self.scaler.replan().groups.values(), used_names | self._names_in_doubt)
