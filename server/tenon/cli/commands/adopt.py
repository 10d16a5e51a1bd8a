"""`tenon adopt`."""

import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import typer

from tenon.cli.output import OutputOptions, is_confirmed, print_table, warn
from tenon.model.errors import InvalidInput
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.kube import KubeOptions

if TYPE_CHECKING:
    from tenon.cli.adoption.move import Move
    from tenon.cli.adoption.plan import Plan


@dataclass(frozen=True)
class AdoptOptions:
    take_over: bool = option(False, "Take over what is listed.")
    release: bool = option(False, "Hand NodeClaims' instances, and the classes, to Karpenter's AWS provider.")
    source: Literal["all", "karpenter", "node-groups"] = option("all", "Whose instances to take over.")
    dry_run: bool = option(False, "Only list, even with --take-over or --release.")
    yes: bool = option(False, "Do not ask first.", "-y")


def register(cli: typer.Typer) -> None:
    cli.command()(adopt)


@with_options
def adopt(options: AdoptOptions, output: OutputOptions, aws: AwsOptions, kube: KubeOptions) -> None:
    """Move running nodes to Karpenter mode, from Karpenter's AWS provider or from node groups, or back.

    Alone it only lists. --take-over and --release list and then ask, replace no node, and are safe to
    repeat. Give it the cluster options of `tenon serve`.
    """
    from tenon.cli.adoption.move import Move
    from tenon.model.clock import Clock
    from tenon.server.aws import open_aws

    if options.release and (options.take_over or options.source != "all"):
        raise InvalidInput("cannot go with --take-over or --source", field="--release")
    if not (aws.cluster_name or aws.sandbox):
        raise InvalidInput("required", field="--cluster-name")
    if not (client := kube.connect()):
        raise InvalidInput("give --kubeconfig or --in-cluster, since the NodeClaims are in the cluster")
    cloud = open_aws(aws).cloud
    cloud.load_cluster()
    cloud.load_catalog()
    move = Move(cloud, client, Clock(), "release" if options.release else options.source)
    refusals, place = move.refusals(), f"{cloud.cluster.name} in {cloud.clients.region}"
    if output.output == "json":
        _print_json(move.plan, refusals)
    else:
        _print_table(move.plan, f"{place} has nothing to {'release' if options.release else 'adopt'}")
    sys.stdout.flush()
    if (options.take_over or options.release) and not options.dry_run:
        _refuse(refusals)
        _carry_out(move, place, options)
        return
    warn(refusals)
    if move.plan.writes and not options.dry_run:
        print("Nothing was changed; give --take-over to do this.", file=sys.stderr)


def _print_table(plan: "Plan", if_empty: str) -> None:
    if plan.items:
        print_table(("KIND", "NAME", "OWNER", "ACTION", "NODECLAIM", "DETAIL"), plan.items)
    else:
        print(if_empty)


def _print_json(plan: "Plan", refusals: list[str]) -> None:
    keys = ("kind", "name", "owner", "action", "nodeClaim", "detail")
    items = [dict(zip(keys, item, strict=True)) for item in plan.items]
    print(json.dumps({"items": items, "refusals": refusals}, indent=2))


def _refuse(refusals: list[str]) -> None:
    if refusals:
        raise InvalidInput(f"nothing was changed: {'. '.join(refusals)}")


def _carry_out(move: "Move", place: str, options: AdoptOptions) -> None:
    plan = move.plan
    if plan.writes:
        if not options.yes:
            verb = "Hand this to Karpenter's AWS provider" if options.release else "Take this over"
            if not is_confirmed(f"{verb}, of {place}?"):
                raise InvalidInput("nothing was changed; answer y, or give --yes")
            _refuse(move.refusals())  # The answer may have been long in coming.
        plan.carry_out()
        done = "Released" if options.release else "Adopted"
        print(f"{done} {len(plan.items) - len(plan.left)} of {len(plan.items)}.", file=sys.stderr)
    if plan.left:
        raise InvalidInput(
            f"{len(plan.left)} of {len(plan.items)} left; mend what is listed, and run this again"
        )
