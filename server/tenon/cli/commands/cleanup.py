"""`tenon cleanup`."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from tenon.cli.output import is_confirmed, print_table, printable, warn
from tenon.model.errors import InvalidInput, TenonError
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.kube import KubeOptions
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.provider import Leftovers, Removal


@dataclass(frozen=True)
class CleanupOptions:
    cluster_name: str = option("", "The cluster, which need not exist any more.", metavar="NAME")
    terminate_instances: bool = option(False, "Terminate its instances too, without draining them.")
    dry_run: bool = option(False, "Only list.")
    yes: bool = option(False, "Do not ask before removing.", "-y")
    sandbox: bool = option(False, "Use the embedded AWS, which starts empty.")


def register(cli: typer.Typer) -> None:
    cli.command()(cleanup)


@with_options
def cleanup(options: CleanupOptions, kube: KubeOptions, remote: RemoteOptions) -> None:
    """Remove a cluster's instances, launch templates and instance profiles, after uninstalling Tenon.

    It lists them and asks first, touches only what has the cluster's Tenon tags, and is safe to repeat.
    --kubeconfig and --server only help it to warn of a server that is still running.
    """
    from tenon.cli.running_servers import signs_of_a_server
    from tenon.model.clock import Clock
    from tenon.provider import Cleanup
    from tenon.server.aws import open_aws

    if not (options.cluster_name or options.sandbox):
        raise InvalidInput("required", field="--cluster-name")
    cloud = open_aws(AwsOptions(sandbox=options.sandbox, cluster_name=options.cluster_name)).cloud
    name, client = cloud.cluster.name, kube.connect()
    place, remover = f"{name} in {cloud.clients.region}", Cleanup(cloud.clients, name)
    found = remover.find()
    if found:
        _print_leftovers(found)
    warn(
        f"a server may still be running, and would make these again: {sign}"
        for sign in signs_of_a_server(name, found, Clock().now(), remote, client)
    )
    warn(found.problems)
    kept = 0
    if found and not options.dry_run:
        _confirm(found, place, options)
        kept = _report(remover.remove(found))
    if kept or found.problems:
        left = f"{kept} of {len(found)} could not be removed" if kept else "not everything could be listed"
        raise TenonError(f"{left}; mend what is named above, and run this again")
    if not found:
        print(f"Tenon has left nothing of {place}")


def _print_leftovers(found: "Leftovers") -> None:
    rows = [
        *(("instance", left.id, f"{left.state}, pool {left.node_pool}") for left in found.instances),
        *(("launch-template", left.name, "") for left in found.templates),
        *(("instance-profile", left.name, left.role and f"role {left.role}") for left in found.profiles),
    ]
    print_table(("KIND", "NAME", "DETAIL"), rows)
    sys.stdout.flush()


def _confirm(found: "Leftovers", place: str, options: CleanupOptions) -> None:
    if found.instances and not options.terminate_instances:
        raise InvalidInput(
            f"nothing was removed, since {place} still has instances; drain them with `tenon instances "
            "delete`, or give --terminate-instances to end them under their pods"
        )
    if options.yes:
        return
    ending = ", and terminate the instances under their pods" if found.instances else ""
    if not is_confirmed(f"Remove all of this from {place}{ending}?"):
        raise InvalidInput("nothing was removed; answer y, or give --yes")


def _report(removals: Iterable["Removal"]) -> int:
    """Return how many were kept."""
    kept = 0
    for kind, name, problem in removals:
        if problem:
            kept += 1
            warn([f"{kind} {name} is kept: {problem}"])
        else:
            print(
                f"{kind} {printable(name)} is {'terminating' if kind == 'instance' else 'deleted'}",
                flush=True,
            )
    return kept
