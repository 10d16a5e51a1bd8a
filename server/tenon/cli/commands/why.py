"""`tenon why`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tenon.cli.asking import Engine, ask, core_of, files, own_host, prepare_output, text
from tenon.cli.output import print_json, print_table, printable, warn
from tenon.model.errors import InvalidInput
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.inputs import InputOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.remote import RemoteOptions
from tenon.server.options.scheduling import SchedulingOptions

if TYPE_CHECKING:
    from tenon.v1 import scheduler_pb2 as pb

NEVER_SERVED = 1


@dataclass(frozen=True)
class WhyOptions:
    output: Literal["table", "json"] = option("table", "The output's form.", "-o")
    cluster: bool = option(False, "Read the live cluster, as is done if there is access and no dump.")
    dump: tuple[str, ...] = option(
        (), "What kubectl get printed, in place of the live cluster. Repeatable.", metavar="PATH"
    )
    namespace: str = option(
        "", "For the pod, and objects that name none. Default: default.", "-n", metavar="NAME"
    )
    core: Literal["auto", "cluster-autoscaler", "karpenter", "none", "any"] = option(
        "auto", "The autoscaler to answer for. any: whatever the pools allow."
    )
    workload_kinds: tuple[str, ...] = option(
        (), "A table of further kinds that make pods. Repeatable.", metavar="PATH"
    )


def register(cli: typer.Typer) -> None:
    cli.command()(why)


@with_options
def why(
    pod: Annotated[str, typer.Argument(metavar="[NAMESPACE/]POD", help="The pod.")],
    inputs: InputOptions,
    asked: WhyOptions,
    scheduling: SchedulingOptions,
    aws: AwsOptions,
    kube: KubeOptions,
    remote: RemoteOptions,
) -> None:
    """Say why a pod is pending, and what the autoscaler will do about it. Changes nothing.

    The status is 1 if nothing will serve it as things stand.
    """
    from tenon.v1 import scheduler_pb2 as pb

    is_live = asked.cluster or (not asked.dump and (kube.enabled or bool(remote.server)))
    if not (is_live or asked.dump or inputs.filename):
        raise InvalidInput("there is no cluster to look at; give --kubeconfig, --server or --dump")
    request = pb.ExplainPodRequest(
        pod=text(pod),
        files=files(inputs.filename),
        use_cluster=is_live,
        dumps=files(asked.dump),
        namespace=text(asked.namespace),
        workload_kinds=files(asked.workload_kinds),
        scheduling=scheduling.message(),
        core=core_of(asked.core),
    )
    reply = ask("ExplainPod", partial(_engine, aws, kube), request, aws, kube, remote)
    warn(reply.warnings)
    prepare_output(asked.output)
    (print_json if asked.output == "json" else _print)(reply)
    if reply.verdict == pb.VERDICT_NEVER:
        raise typer.Exit(NEVER_SERVED)


def _engine(aws: AwsOptions, kube: KubeOptions) -> Engine["pb.ExplainPodRequest", "pb.ExplainPodResponse"]:
    from tenon.server.simulation.why import explain_pod

    return partial(explain_pod, host=own_host(aws, kube))


def _print(reply: "pb.ExplainPodResponse") -> None:
    from tenon.v1 import scheduler_pb2 as pb

    never = " will not run as things stand" if reply.verdict == pb.VERDICT_NEVER else ""
    print(printable(f"{reply.pod}{never}: {reply.reason}."))
    if reply.pools:
        print()
        print_table(("POOL", "WHY NOT"), ([own.node_pool, own.reason] for own in reply.pools))
        print()
    if reply.verdict != pb.VERDICT_HAS_NODE:
        names = {pb.CORE_CLUSTER_AUTOSCALER: "Cluster Autoscaler", pb.CORE_KARPENTER: "Karpenter"}
        name = {**names, pb.CORE_NONE: "none"}.get(reply.core, "any")
        print(printable(f"Autoscaler: {name}, since {reply.core_evidence}. --core chooses another."))
