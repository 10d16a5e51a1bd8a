"""`tenon instance-types`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from tenon.cli.output import OutputOptions, print_json, print_table, warn
from tenon.model import labels
from tenon.model.quantity import GI, parse_amount
from tenon.model.requirements import parse_selector
from tenon.server.options.aws import AwsOptions
from tenon.server.options.base import option, with_options
from tenon.server.options.inputs import InputOptions
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.v1 import cloud_provider_pb2 as pb

_NUMBERS = ("VCPU", "MEMORY", "ALLOC-CPU", "ALLOC-MEMORY", "PODS", "ON-DEMAND", "SPOT", "ZONES")
_FEATURES = {labels.NESTED_VIRTUALIZATION: "nested-virtualization", labels.NITRO_ENCLAVES: "enclaves"}


@dataclass(frozen=True)
class Selection:
    node_pool: str = option("", "Only what this NodePool can launch, as its class sizes it.", metavar="NAME")
    selector: str = option(
        "", "Labels to match, as in kubectl: a=b,c in (d,e),f>4.", "-l", metavar="SELECTOR"
    )
    include_unsuitable: bool = option(False, "Also the types that the pool's class cannot launch, and why.")


def register(cli: typer.Typer) -> None:
    cli.command()(instance_types)


@with_options
def instance_types(
    selection: Selection, inputs: InputOptions, form: OutputOptions, aws: AwsOptions, remote: RemoteOptions
) -> None:
    """List instance types with their labels, sizes and prices."""
    from tenon.server.rpc.convert import requirement_message
    from tenon.v1 import cloud_provider_pb2 as pb

    request = pb.GetInstanceTypesRequest(
        node_pool=selection.node_pool,
        requirements=map(requirement_message, parse_selector(selection.selector)),
        include_unsuitable=selection.include_unsuitable,
    )
    reply = _ask_server(request, inputs, remote) if remote.server else _ask_aws(request, inputs, aws)
    warn([*(aws.unused_with_server() if remote.server else ()), *reply.warnings])
    if form.output == "json":
        print_json(reply)
        return
    print_table(("TYPE", "ARCH", *_NUMBERS, "NOTES"), map(_row, reply.instance_types), right=_NUMBERS)
    if any(
        offering.price_is_estimate
        for instance_type in reply.instance_types
        for offering in instance_type.offerings
    ):
        print("\nPrices are US dollars an hour. ~ marks an estimate; --prices gives real ones.")


def _ask_server(
    request: "pb.GetInstanceTypesRequest", inputs: InputOptions, remote: RemoteOptions
) -> "pb.GetInstanceTypesResponse":
    from tenon.server.inputs.manifests import as_inline
    from tenon.server.rpc.client import connected
    from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub

    request.manifests = as_inline(inputs.filename)
    with connected(remote) as channel:
        return CloudProviderServiceStub(channel).GetInstanceTypes(request, timeout=120)


def _ask_aws(
    request: "pb.GetInstanceTypesRequest", inputs: InputOptions, options: AwsOptions
) -> "pb.GetInstanceTypesResponse":
    from tenon.server.aws import open_aws
    from tenon.server.inputs.files import read_files
    from tenon.server.inputs.manifests import read_manifests
    from tenon.server.inputs.store import with_defaults
    from tenon.server.services.instance_types import InstanceTypes
    from tenon.v1 import cloud_provider_pb2 as pb

    manifests = read_manifests(read_files(inputs.filename))
    aws = open_aws(options)
    aws.cloud.load_catalog()
    reply = InstanceTypes(aws.cloud).answer(request, with_defaults(manifests, aws.defaults))
    return pb.GetInstanceTypesResponse.FromString(reply)


def _row(instance_type: "pb.InstanceType") -> list[str]:
    found = instance_type.labels
    notes = [name for key, name in _FEATURES.items() if found.get(key) == "true"]
    for count, name in (
        (labels.GPU_COUNT, labels.GPU_NAME),
        (labels.ACCELERATOR_COUNT, labels.ACCELERATOR_NAME),
    ):
        if count in found:
            notes.append(f"{found[count]}x{found.get(name, '')}")
    if labels.LOCAL_NVME in found:
        notes.append(f"{found[labels.LOCAL_NVME]}GB-nvme")
    return [
        instance_type.name,
        found.get(labels.ARCH, ""),
        found.get(labels.INSTANCE_CPU, ""),
        f"{round(int(found.get(labels.INSTANCE_MEMORY, '0')) / 1024, 2):g}Gi",
        instance_type.allocatable.get("cpu", "0"),
        f"{parse_amount('memory', instance_type.allocatable.get('memory', '0')) / GI:.1f}Gi",
        instance_type.allocatable.get("pods", "0"),
        _price(instance_type, labels.ON_DEMAND),
        _price(instance_type, labels.SPOT),
        str(len({offering.zone for offering in instance_type.offerings})),
        f"unsuitable: {instance_type.unsuitable}" if instance_type.unsuitable else ",".join(notes),
    ]


def _price(instance_type: "pb.InstanceType", capacity_type: str) -> str:
    prices = [
        (o.price_per_hour, o.price_is_estimate)
        for o in instance_type.offerings
        if o.capacity_type == capacity_type
    ]
    if not prices:
        return ""
    price, is_estimate = min(prices)
    return f"{'~' if is_estimate else ''}{price:.4f}"
