"""`tenon simulate`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import typer

from tenon.cli.asking import Engine, ask, core_of, files, own_host, prepare_output, text
from tenon.cli.output import print_json, warn
from tenon.model.errors import InvalidInput
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.inputs import InputOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.remote import RemoteOptions
from tenon.server.options.scheduling import SchedulingOptions

if TYPE_CHECKING:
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
    core: Literal["auto", "cluster-autoscaler", "karpenter", "none", "any"] = option(
        "auto", "Plan only what this autoscaler would launch. any: whatever the pools allow."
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
    inputs: InputOptions,
    asked: SimulateOptions,
    scheduling: SchedulingOptions,
    aws: AwsOptions,
    kube: KubeOptions,
    remote: RemoteOptions,
) -> None:
    """Plan the nodes that pods would need, and what they would cost. Launches nothing."""
    plan = ask(
        "Simulate", partial(_engine, asked, aws, kube), _request(inputs, asked, scheduling), aws, kube, remote
    )
    _print(plan, asked.output)
    stages = (plan, plan.rollout.peak, plan.rollout.end)
    if plan.unread_objects or any(stage.unschedulable for stage in stages):
        raise typer.Exit(INCOMPLETE_PLAN)


def _request(
    inputs: InputOptions, asked: SimulateOptions, scheduling: SchedulingOptions
) -> "pb.SimulateRequest":
    from tenon.v1 import scheduler_pb2 as pb

    if not inputs.filename and not asked.cluster:
        raise InvalidInput("there is nothing to simulate; give -f PATH or --cluster")

    return pb.SimulateRequest(
        files=files(inputs.filename),
        use_cluster=asked.cluster,
        namespace=text(asked.namespace),
        without_nodes=map(text, asked.without_node),
        without_zones=map(text, asked.without_zone),
        max_pods_per_node=asked.max_pods_per_node,
        max_cpu_per_node=text(asked.max_cpu_per_node),
        placement=pb.PLACEMENT_MODE_EXACT if asked.placement == "exact" else pb.PLACEMENT_MODE_FREE,
        assume_daemons=asked.assume_daemons,
        core=core_of(asked.core),
        max_replicas=asked.max_replicas,
        workload_kinds=files(asked.workload_kinds),
        scheduling=scheduling.message(),
    )


def _engine(
    asked: SimulateOptions, aws: AwsOptions, kube: KubeOptions
) -> Engine["pb.SimulateRequest", "pb.SimulateResponse"]:
    from tenon.server.simulation import engine

    # A host imports the provider, which a fault in the files should not have to wait for.
    has_core = asked.cluster or asked.core != "auto"
    return partial(engine.simulate, host=own_host(aws, kube) if has_core else None)


def _print(plan: "pb.SimulateResponse", form: str) -> None:
    warn(plan.warnings)
    is_unicode = prepare_output(form)
    if form == "json":
        print_json(plan)
    elif form == "html":
        from tenon.cli.plan.page import render_page

        print(render_page(plan))
    else:
        from tenon.cli.plan.table import print_plan

        print_plan(plan, unicode=is_unicode)
