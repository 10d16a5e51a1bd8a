"""Asks a question of the scheduler: of a running server, or in this process."""

import gc
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from tenon.cli.output import warn
from tenon.server.options.aws import AwsOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.remote import RemoteOptions

if TYPE_CHECKING:
    from tenon.kube.resources import Resource
    from tenon.scheduler.problem import PoolOffer
    from tenon.server.aws import Aws
    from tenon.server.simulation.cluster import Batch, ReadCluster
    from tenon.server.simulation.engine import Progress, ResolvePools
    from tenon.server.simulation.host import Host
    from tenon.server.simulation.messages import NeedOffers
    from tenon.server.simulation.offers import Clouds
    from tenon.v1 import scheduler_pb2 as pb

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# Answers a request in this process.
Engine = Callable[[Request, "ResolvePools", "ReadCluster", "Progress"], Reply]


def ask(
    method: str,
    engine: Callable[[], Engine[Request, Reply]],
    request: Request,
    aws: AwsOptions,
    kube: KubeOptions,
    remote: RemoteOptions,
) -> Reply:
    """`method` is SchedulerService's. `engine` imports the scheduler, which a server has already."""
    # This process ends soon, and the collector would walk millions of parsed values again and again.
    gc.disable()
    if remote.server:
        warn(aws.unused_with_server())
        if kube.enabled:
            flag = "--kubeconfig" if kube.kubeconfig else "--in-cluster"
            warn([f"{flag} has no effect with --server, which uses its own"])
    with _progress() as progress:
        if not remote.server:
            return engine()(request, _resolver(aws), _reader(kube, progress), progress)
        from tenon.server.rpc.client import connected
        from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub

        progress("Waiting for the server", 0, 0)
        with connected(remote) as channel:
            reply: Reply = getattr(SchedulerServiceStub(channel), method)(request)
            return reply


def files(paths: Iterable[str]) -> list["pb.ManifestFile"]:
    from tenon.server.inputs.files import read_files
    from tenon.v1 import scheduler_pb2 as pb

    return [pb.ManifestFile(name=text(name), content=content) for name, content in read_files(paths)]


def text(argument: str) -> str:
    """Arguments and file names need not be UTF-8, and protobuf's strings must."""
    return argument.encode(errors="replace").decode()


def core_of(name: str) -> "pb.Core.ValueType":
    from tenon.v1 import scheduler_pb2 as pb

    return pb.Core.Value(f"CORE_{'UNSPECIFIED' if name == 'auto' else name.upper().replace('-', '_')}")


def own_host(aws: AwsOptions, kube: KubeOptions) -> "Host":
    """For a question that is answered in this process."""
    from tenon.server.simulation.hosts import CommandHost

    return CommandHost(lambda locations: _clouds(aws).provider_at(locations), kube)


def prepare_output(form: str) -> bool:
    """A table is for the terminal at hand, and the other forms are UTF-8 anywhere. Returns whether it is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if form == "table" else "utf-8", errors="backslashreplace")
    return sys.stdout.encoding.lower().startswith("utf")


def _resolver(options: AwsOptions) -> "ResolvePools":
    def resolve(need: "NeedOffers") -> tuple[list["PoolOffer"], list[str]]:
        manifests = need.live.overlaid(need.given)
        is_idle = not (manifests.pools or need.with_catalog)
        return (_new_clouds(options, is_idle=True) if is_idle else _clouds(options)).resolve(manifests, need)

    return resolve


def _new_clouds(options: AwsOptions, *, is_idle: bool = False) -> "Clouds":
    """One that `is_idle` has no pool to plan with but the defaults, and without those it calls nothing."""
    from tenon.server.aws import open_aws
    from tenon.server.simulation.offers import Clouds

    @cache
    def own() -> "Aws":
        aws = open_aws(options)
        if aws.defaults.pools or not is_idle:
            aws.cloud.load_catalog()
        return aws

    return Clouds(options, own)


# One question may need the provider several times.
_clouds = cache(_new_clouds)


def _reader(kube: KubeOptions, progress: "Progress") -> "ReadCluster":
    def cluster(without: frozenset[str]) -> Iterator["Batch"]:
        from tenon.server.simulation.cluster import read_cluster

        client = kube.connect()

        def read(resource: "Resource[Any]") -> list[Any]:
            progress(f"Reading the cluster's {resource.plural}", 0, 0)
            return list(resource.fetch(client)) if client else []

        return read_cluster(read if client else None, without)

    return cluster


@contextmanager
def _progress() -> Iterator["Progress"]:
    """One line on standard error, if that is a terminal. It is wiped at the end."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from tenon.cli.plan.progress import ProgressLine

    with ProgressLine() as line:
        yield line.report
