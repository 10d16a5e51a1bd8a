"""`tenon node-groups`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import typer

from tenon.cli.output import print_json, print_table, warn
from tenon.model.errors import InvalidInput
from tenon.model.quantity import GI, parse_amount
from tenon.server.options.autoscaler import AutoscalerOptions
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.inputs import InputOptions
from tenon.server.options.remote import RemoteOptions
from tenon.server.options.scheduling import SchedulingOptions

if TYPE_CHECKING:
    from tenon.v1 import node_groups_pb2 as pb

_NUMBERS = ("TARGET", "MAX", "ALLOC-CPU", "ALLOC-MEMORY", "PODS", "PRICE")
_TYPES_SHOWN = 3


@dataclass(frozen=True)
class Shown:
    output: Literal["table", "json", "priorities"] = option(
        "table", "The output's form. `priorities` is the priority expander's ConfigMap.", "-o"
    )
    rank_by_price: bool = option(
        False, "Rank cheaper nodes higher. Without it, priorities leave the size to the next expander."
    )


def register(cli: typer.Typer) -> None:
    cli.command()(node_groups)


@with_options
def node_groups(
    shown: Shown,
    inputs: InputOptions,
    bounds: AutoscalerOptions,
    scheduling: SchedulingOptions,
    aws: AwsOptions,
    remote: RemoteOptions,
) -> None:
    """List the node groups that Cluster Autoscaler sees, or print their priorities."""
    from tenon.nodegroups.groups.priorities import config_map, priorities

    reply = _ask_server(inputs, remote) if remote.server else _ask_aws(inputs, bounds, scheduling, aws)
    problems = [reply.problems[pool] for pool in sorted(reply.problems)]
    warn(reply.warnings)
    if shown.output == "json":
        print_json(reply)
    elif shown.output == "table":
        print_table(("ID", "STATE", *_NUMBERS, "TYPES"), map(_row, reply.node_groups), right=_NUMBERS)
        if any(group.price_is_estimate for group in reply.node_groups):
            print("\nPrices are US dollars an hour. ~ marks an estimate; --prices gives real ones.")
    elif not problems:
        # Priorities that left a pool out would keep Cluster Autoscaler from using it once it is mended.
        if not (ranked := priorities(reply.node_groups, shown.rank_by_price)):
            raise InvalidInput("there is no NodePool to rank", field="-f")
        print(config_map(ranked))
    if problems:
        warn(problems[:-1])
        raise InvalidInput(problems[-1])


def _ask_server(inputs: InputOptions, remote: RemoteOptions) -> "pb.ListNodeGroupsResponse":
    from tenon.server.inputs.manifests import as_inline
    from tenon.server.rpc.client import connected
    from tenon.v1 import node_groups_pb2 as pb
    from tenon.v1.node_groups_pb2_grpc import NodeGroupServiceStub

    request = pb.ListNodeGroupsRequest(manifests=as_inline(inputs.filename))
    with connected(remote) as channel:
        return NodeGroupServiceStub(channel).ListNodeGroups(request, timeout=120)


def _ask_aws(
    inputs: InputOptions, bounds: AutoscalerOptions, scheduling: SchedulingOptions, options: AwsOptions
) -> "pb.ListNodeGroupsResponse":
    from tenon.nodegroups.groups.layout import Planner
    from tenon.nodegroups.scaling.snapshot import GroupSnapshot
    from tenon.server.aws import open_aws
    from tenon.server.inputs.files import read_files
    from tenon.server.inputs.manifests import read_manifests
    from tenon.server.inputs.store import with_defaults
    from tenon.server.services.autoscaler.listing import listing

    given = read_manifests(read_files(inputs.filename))
    aws = open_aws(options, policy=scheduling.policy)
    manifests = with_defaults(given, aws.defaults)
    if not manifests.pools:
        raise InvalidInput("give files that hold a NodePool, or --server", field="-f")
    aws.cloud.load_catalog()
    if aws.cloud.cluster.name:
        aws.cloud.refresh_instances()
    layout = Planner(aws.cloud, bounds.max_node_groups, patches_nodes=False).layout(manifests)
    return listing(GroupSnapshot(layout, aws.cloud.all_instances()))


def _row(group: "pb.NodeGroup") -> list[str]:
    from tenon.v1.node_groups_pb2 import NodeGroupState

    others = len(group.instance_types) - _TYPES_SHOWN
    # An overlay can make a group free. One that the pools no longer make has no price.
    unmade = (NodeGroupState.NODE_GROUP_STATE_RETIRED, NodeGroupState.NODE_GROUP_STATE_STATIC)
    is_priced = group.price_per_hour or group.state not in unmade
    return [
        group.id,
        NodeGroupState.Name(group.state).removeprefix("NODE_GROUP_STATE_").lower().replace("_", "-"),
        str(group.target_size),
        str(group.max_size),
        group.allocatable.get("cpu", "0"),
        f"{parse_amount('memory', group.allocatable.get('memory', '0')) / GI:.1f}Gi",
        group.allocatable.get("pods", "0"),
        f"{'~' if group.price_is_estimate else ''}{group.price_per_hour:.4f}" if is_priced else "",
        ",".join([*group.instance_types[:_TYPES_SHOWN], *([f"+{others}"] if others > 0 else [])]),
    ]
