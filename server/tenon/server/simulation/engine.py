"""One simulation, from request to response. The server runs it in a worker; the command runs it itself."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from tenon.model.errors import InvalidInput
from tenon.model.manifests import Manifests
from tenon.model.quantity import CPU, parse_amount
from tenon.scheduler.billing.marginal import solve_at_the_margin
from tenon.scheduler.problem import Options, PoolOffer, Problem
from tenon.scheduler.reading import Question, Scenario, read_scenario
from tenon.scheduler.reading.notes import Notes
from tenon.scheduler.reading.objects import Objects
from tenon.scheduler.reading.occupancy import Occupancy, read_occupancy
from tenon.server.simulation.cluster import LiveCluster, ReadCluster
from tenon.server.simulation.inputs import documents_in, given_objects, namespace_of
from tenon.server.simulation.locations import locations_of
from tenon.server.simulation.messages import NeedOffers
from tenon.server.simulation.reply import fill_reply
from tenon.v1 import scheduler_pb2 as pb

_ABOUT_HOLDS = frozenset({"PodDisruptionBudget"})
# A step moves the pods that there are, with the server's own pools. Following these would only cost memory.
_MAKERS_OF_PODS = frozenset(
    {
        *("Deployment", "ReplicaSet", "StatefulSet", "Job", "CronJob", "PodTemplate", "CapacityBuffer"),
        *(
            "HorizontalPodAutoscaler",
            "ScaledObject",
            "ResourceQuota",
            "NodePool",
            "EC2NodeClass",
            "NodeOverlay",
        ),
    }
)

# Returns offers and warnings.
ResolvePools = Callable[[NeedOffers], tuple[list[PoolOffer], list[str]]]
# Takes what is being done, and how much of it is done out of how much. The total is 0 if it is not known.
Progress = Callable[[str, int, int], None]


def simulate(
    request: pb.SimulateRequest,
    resolve: ResolvePools,
    cluster: ReadCluster,
    progress: Progress = lambda *_: None,
) -> pb.SimulateResponse:
    scenario, warnings = _read(request, resolve, cluster, progress)
    reply = pb.SimulateResponse(warnings=warnings, unread_objects=scenario.unread)

    def plan(into: pb.SimulateResponse, problem: Problem, doing: str) -> None:
        progress(doing, 0, len(problem.pending))
        fill_reply(into, solve_at_the_margin(problem, partial(progress, doing)), problem, scenario)

    plan(reply, scenario.problem, "Placing pods")
    if scenario.peak and scenario.end:
        plan(reply.rollout.peak, replace(scenario.peak, warnings=()), "Placing pods at peak surge")
        plan(reply.rollout.end, replace(scenario.end, warnings=()), "Placing pods at the rollout's end")
    for rollout in scenario.rollouts:
        reply.rollout.deployments.add(
            deployment=rollout.deployment,
            kind=rollout.kind,
            replicas=rollout.replicas,
            max_surge=min(rollout.max_surge, rollout.replicas),
            max_unavailable=rollout.max_unavailable,
        )
    return reply


def live_occupancy(resolve: ResolvePools, cluster: ReadCluster) -> Occupancy:
    notes, documents = Notes(), LiveCluster.of(cluster(_MAKERS_OF_PODS | _ABOUT_HOLDS)).documents
    offers, _ = resolve(NeedOffers(Manifests(), Manifests(), locations_of(())))
    return read_occupancy(Objects((), documents, "default", notes), offers, notes)


def _read(
    request: pb.SimulateRequest, resolve: ResolvePools, cluster: ReadCluster, progress: Progress
) -> tuple[Scenario, list[str]]:
    """The documents are most of a simulation's memory, and are freed when this returns."""
    question = _question(request)
    progress("Reading manifests", 0, 0)
    documents, given = given_objects(request.manifests, request.files)
    live = LiveCluster.of(cluster(_ABOUT_HOLDS) if request.use_cluster else ())
    warnings = list(live.warnings)
    if not documents and not request.use_cluster:
        warnings.append("the input holds no object")

    def pools() -> Iterator[PoolOffer]:
        progress("Loading instance types", 0, 0)
        offers, about_pools = resolve(
            NeedOffers(live.manifests, given, locations_of([*live.documents, *documents]))
        )
        warnings.extend(about_pools)
        yield from offers

    return read_scenario(documents, pools(), question, live.documents), warnings


def _question(request: pb.SimulateRequest) -> Question:
    if request.max_pods_per_node < 0:
        raise InvalidInput("must not be negative", field="maxPodsPerNode")
    max_cpu = None
    if request.max_cpu_per_node:
        try:
            max_cpu = parse_amount(CPU, request.max_cpu_per_node)
        except InvalidInput as error:
            raise InvalidInput(error.problem, field="maxCpuPerNode") from None
        if not max_cpu:
            raise InvalidInput("must be more than zero", field="maxCpuPerNode")
    if request.placement not in pb.PlacementMode.values():
        raise InvalidInput(f"{request.placement} is not a placement mode", field="placement")
    return Question(
        namespace_of(request.namespace),
        tuple(request.without_nodes),
        tuple(request.without_zones),
        Options(
            free_placement=request.placement != pb.PLACEMENT_MODE_EXACT,
            max_pods_per_node=request.max_pods_per_node or None,
            max_cpu_per_node=max_cpu,
        ),
        assume_daemons=request.assume_daemons or not request.HasField("assume_daemons"),
        max_replicas=request.max_replicas,
        workload_kinds=tuple(documents_in(request.workload_kinds, "workloadKinds")),
    )
