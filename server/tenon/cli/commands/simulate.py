"""`tenon simulate`."""

import gc
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import typer

from tenon.cli.output import print_json, warn
from tenon.model.errors import InvalidInput
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.inputs import InputOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.kube.resources import Resource
    from tenon.model.manifests import Manifests
    from tenon.scheduler.problem import PoolOffer
    from tenon.server.simulation.cluster import Batch
    from tenon.server.simulation.engine import Progress
    from tenon.server.simulation.locations import Locations
    from tenon.v1 import scheduler_pb2 as pb

INCOMPLETE_PLAN = 1


@dataclass(frozen=True)
class SimulateOptions:
    output: Literal["table", "json", "html"] = option("table", "The output's form.", "-o")
    cluster: bool = option(False, "Also read the live cluster. Given objects stand in for its own.")
    namespace: str = option("", "For objects that name none. Default: default.", "-n", metavar="NAME")
    without_node: tuple[str, ...] = option((), "What if this node goes? Repeatable.", metavar="NAME")
    without_zone: tuple[str, ...] = option((), "What if this zone goes? Repeatable.", metavar="ZONE")
    max_pods_per_node: int = option(
        0, "The most pods on one new node, DaemonSets aside.", min=0, max=2**31 - 1, metavar="N"
    )
    max_cpu_per_node: str = option("", "The most CPU that they may request together.", metavar="CPU")
    placement: Literal["free", "exact"] = option(
        "free", "free: kube-scheduler chooses among the nodes. exact: pods are steered to theirs."
    )
    assume_daemons: bool = option(True, "With no DaemonSet and no Node given, count EKS's own two.")
    max_replicas: bool = option(False, "Plan for the most replicas that autoscalers allow.")
    workload_kinds: tuple[str, ...] = option(
        (), "A table of further kinds that make pods. Repeatable.", metavar="PATH"
    )


def register(cli: typer.Typer) -> None:
    cli.command()(simulate)


@with_options
def simulate(
    inputs: InputOptions, asked: SimulateOptions, aws: AwsOptions, kube: KubeOptions, remote: RemoteOptions
) -> None:
    """Plan the nodes that pods would need, and what they would cost. Launches nothing."""
    # This process ends soon, and the collector would walk millions of parsed values again and again.
    gc.disable()
    request = _request(inputs, asked)
    if remote.server:
        warn(aws.unused_with_server())
    with _progress() as progress:
        plan = (
            _ask_server(request, remote, progress)
            if remote.server
            else _run_here(request, aws, kube, progress)
        )
    _print(plan, asked.output)
    stages = (plan, plan.rollout.peak, plan.rollout.end)
    if plan.unread_objects or any(stage.unschedulable for stage in stages):
        raise typer.Exit(INCOMPLETE_PLAN)


def _request(inputs: InputOptions, asked: SimulateOptions) -> "pb.SimulateRequest":
    from tenon.server.inputs.files import read_files
    from tenon.v1 import scheduler_pb2 as pb

    if not inputs.filename and not asked.cluster:
        raise InvalidInput("there is nothing to simulate; give -f PATH or --cluster")

    def files(paths: Iterable[str]) -> list[pb.ManifestFile]:
        return [pb.ManifestFile(name=_text(name), content=content) for name, content in read_files(paths)]

    return pb.SimulateRequest(
        files=files(inputs.filename),
        use_cluster=asked.cluster,
        namespace=_text(asked.namespace),
        without_nodes=map(_text, asked.without_node),
        without_zones=map(_text, asked.without_zone),
        max_pods_per_node=asked.max_pods_per_node,
        max_cpu_per_node=_text(asked.max_cpu_per_node),
        placement=pb.PLACEMENT_MODE_EXACT if asked.placement == "exact" else pb.PLACEMENT_MODE_FREE,
        assume_daemons=asked.assume_daemons,
        max_replicas=asked.max_replicas,
        workload_kinds=files(asked.workload_kinds),
    )


def _text(argument: str) -> str:
    """Arguments and file names need not be UTF-8, and protobuf's strings must."""
    return argument.encode(errors="replace").decode()


def _ask_server(
    request: "pb.SimulateRequest", remote: RemoteOptions, progress: "Progress"
) -> "pb.SimulateResponse":
    from tenon.server.rpc.client import connected
    from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub

    progress("Waiting for the server", 0, 0)
    with connected(remote) as channel:
        return SchedulerServiceStub(channel).Simulate(request)


def _run_here(
    request: "pb.SimulateRequest", options: AwsOptions, kube: KubeOptions, progress: "Progress"
) -> "pb.SimulateResponse":
    from tenon.server.simulation import engine
    from tenon.server.simulation.cluster import read_cluster

    def resolve(
        live: "Manifests", given: "Manifests", locations: "Locations"
    ) -> tuple[list["PoolOffer"], list[str]]:
        from tenon.server.aws import Aws, open_aws
        from tenon.server.simulation.offers import Clouds

        manifests = live.overlaid(given)

        def own() -> Aws:
            aws = open_aws(options)
            if manifests.pools or aws.defaults.pools:
                aws.cloud.load_catalog()
            return aws

        return Clouds(options, own).resolve(manifests, locations)

    def cluster(without: frozenset[str]) -> Iterator["Batch"]:
        client = kube.connect()

        def read(resource: "Resource[Any]") -> list[Any]:
            progress(f"Reading the cluster's {resource.plural}", 0, 0)
            return list(resource.fetch(client)) if client else []

        return read_cluster(read if client else None, without)

    return engine.simulate(request, resolve, cluster, progress)


@contextmanager
def _progress() -> Iterator["Progress"]:
    """One line on standard error, if that is a terminal. It is wiped at the end."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from tenon.cli.plan.progress import ProgressLine

    with ProgressLine() as line:
        yield line.report


def _print(plan: "pb.SimulateResponse", form: str) -> None:
    warn(plan.warnings)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A table is for the terminal at hand, and the other forms are UTF-8 anywhere.
        sys.stdout.reconfigure(encoding=None if form == "table" else "utf-8", errors="backslashreplace")
    if form == "json":
        print_json(plan)
    elif form == "html":
        from tenon.cli.plan.page import render_page

        print(render_page(plan))
    else:
        from tenon.cli.plan.table import print_plan

        print_plan(plan, unicode=sys.stdout.encoding.lower().startswith("utf"))
