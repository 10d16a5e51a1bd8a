"""Every reason to take a node away, wired to the controllers that act on them."""

from collections.abc import Callable
from typing import NamedTuple

from tenon.controllers.disruption.controller import DisruptionController
from tenon.controllers.disruption.node_writer import NodeWriter
from tenon.controllers.disruption.reasons.base import Reason
from tenon.controllers.disruption.reasons.deletion import DeletionReason
from tenon.controllers.disruption.reasons.drift import Drift
from tenon.controllers.disruption.reasons.emptiness import Emptiness
from tenon.controllers.disruption.reasons.expiry import Expiry
from tenon.controllers.disruption.reasons.interruption import InterruptionReason, InterruptionSettings
from tenon.controllers.disruption.reasons.repair import Repair
from tenon.controllers.disruption.reasons.request import Request
from tenon.controllers.disruption.reasons.savings import Savings
from tenon.controllers.disruption.reasons.step import StepReason
from tenon.controllers.disruption.steps import StepRecorder
from tenon.controllers.disruption.voluntary.controller import VoluntaryController, VoluntarySettings
from tenon.controllers.disruption.voluntary.pool_supply import PoolSupply
from tenon.controllers.disruption.voluntary.step import Sources
from tenon.controllers.karpenter.controller import Karpenter
from tenon.controllers.karpenter.zonal_shift import ZonalShiftHold
from tenon.kube.cache import ClusterCache
from tenon.model.clock import Clock
from tenon.model.manifests import Manifests
from tenon.nodegroups.controller import NodeGroups
from tenon.nodegroups.supply import GroupSupply
from tenon.provider import Cloud
from tenon.runtime.manager import Manager
from tenon.server.options.serve import ServeOptions
from tenon.server.simulation.steps import StepPlanning
from tenon.server.simulation.workers import Workers


class Disruptions(NamedTuple):
    machine: DisruptionController
    voluntary: VoluntaryController


def wire_disruptions(
    options: ServeOptions,
    manager: Manager,
    cloud: Cloud,
    cluster: ClusterCache,
    clock: Clock,
    manifests: Callable[[], Manifests],
    groups: NodeGroups,
    workers: Workers,
    karpenter: Karpenter | None,
) -> Disruptions:
    policy = options.scheduling.policy
    given, bridge = options.interruptions, StepReason(cluster.nodes.informer)

    def reasons(writer: NodeWriter, steps: StepRecorder) -> list[Reason]:
        always = [DeletionReason(cluster.nodes.informer), bridge]
        if not (given.handle_interruptions or karpenter):
            return always
        settings = InterruptionSettings(
            given.on_rebalance,
            given.replace_interrupted,
            given.scheduled_change_lead_seconds,
            given.replacement_timeout_seconds,
        )
        interruptions = InterruptionReason(cloud.ledger, settings, manifests, clock, writer, steps)
        if karpenter:
            return [karpenter.interruptions(interruptions), ZonalShiftHold(cloud, writer), *always]
        return [interruptions, *always]

    machine = DisruptionController(
        manager,
        cloud,
        cluster,
        clock,
        manifests=manifests,
        claims_for=groups.replacement_claims,
        replacement_timeout=given.replacement_timeout_seconds,
        reasons=reasons,
        spread_keys=policy.required_spread_keys,
    )
    mode, least_saving = options.disruption.disruption, options.disruption.min_saving_percent / 100
    voluntary = VoluntaryController(
        manager,
        cloud,
        cluster,
        clock,
        manifests=manifests,
        machine=machine,
        bridge=bridge,
        sources=Sources(GroupSupply(groups.scaler), PoolSupply(cloud, manifests)),
        planning=StepPlanning(workers, policy),
        settings=VoluntarySettings(
            mode, least_saving, given.replacement_timeout_seconds, policy.required_spread_keys
        ),
        # The cluster has changed by the time that a second step could be taken, so only a report wants more.
        reasons=[
            Repair(),
            Request(),
            Emptiness(),
            Drift(cloud, manifests),
            Expiry(),
            Savings(1 if mode == "act" else None),
        ],
    )
    return Disruptions(machine, voluntary)
