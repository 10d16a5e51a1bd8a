"""`tenon savings`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import typer

from tenon.cli.asking import Engine, ask, files, prepare_output, text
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


@dataclass(frozen=True)
class SavingsOptions:
    output: Literal["table", "json", "html"] = option("table", "The output's form.", "-o")
    cluster: bool = option(False, "Read the live cluster, as is done if no file is given.")
    dump: tuple[str, ...] = option(
        (), "What kubectl get printed, in place of the live cluster. Repeatable.", metavar="PATH"
    )
    namespace: str = option("", "For objects that name none. Default: default.", "-n", metavar="NAME")
    on_graviton: bool = option(False, "What if every pool could also buy Graviton?")
    on_spot: bool = option(False, "What if every pool could also buy spot?")
    on_pool: tuple[str, ...] = option(
        (), "What if new nodes came from this NodePool? Repeatable.", metavar="NAME"
    )
    min_saving_percent: float = option(
        5.0, "The least that a step must save, as a share of what its old nodes cost.", min=0, max=100
    )
    workload_kinds: tuple[str, ...] = option(
        (), "A table of further kinds that make pods. Repeatable.", metavar="PATH"
    )


def register(cli: typer.Typer) -> None:
    cli.command()(savings)


@with_options
def savings(
    inputs: InputOptions,
    asked: SavingsOptions,
    scheduling: SchedulingOptions,
    aws: AwsOptions,
    kube: KubeOptions,
    remote: RemoteOptions,
) -> None:
    """Say what a cluster costs, and how it could cost less. Changes nothing.

    Given objects stand in for the live or dumped ones of the same kind and name.
    """
    from tenon.v1 import scheduler_pb2 as pb

    has_files = inputs.filename or asked.dump
    if not (has_files or asked.cluster or kube.enabled or remote.server):
        raise InvalidInput("there is no cluster to look at; give --kubeconfig, --server, --dump or -f")
    request = pb.SavingsRequest(
        files=files(inputs.filename),
        use_cluster=asked.cluster or not has_files,
        dumps=files(asked.dump),
        namespace=text(asked.namespace),
        workload_kinds=files(asked.workload_kinds),
        scheduling=scheduling.message(),
        on_graviton=asked.on_graviton,
        on_spot=asked.on_spot,
        on_pools=map(text, asked.on_pool),
        min_saving_percent=asked.min_saving_percent,
    )
    reply = ask("Savings", _engine, request, aws, kube, remote)
    warn(reply.warnings)
    prepare_output(asked.output)
    if asked.output == "json":
        print_json(reply)
    elif asked.output == "html":
        from tenon.cli.savings.page import render_page

        print(render_page(reply))
    else:
        from tenon.cli.savings.table import print_savings

        print_savings(reply)


def _engine() -> Engine["pb.SavingsRequest", "pb.SavingsResponse"]:
    from tenon.server.simulation import savings

    return savings.savings
