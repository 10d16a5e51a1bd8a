"""The provider's figures: a warm catalog, a warm Create, Creates under faults and rate limits, and memory.

    python -m benchmarks.provider [--creates N]

The catalog is the whole region in six zones. "Warm" is the median round trip of GetInstanceTypes over
loopback, without the client's parsing. "Afresh" is the median time to build and serialise the same reply
from instance types that are already described, in process, which is the lesser part of a cold call.

The other figures are of `tenon serve` without `--sandbox`, on the example manifests, with the sandbox's AWS
in a process of its own. Each client repeats its name after UNAVAILABLE. Instances are counted in the sandbox,
not through Tenon. Memory is the peak resident size of the server, after it has also served each pool's
catalog and listed the instances. The simulation worker is a process of its own, and is shown apart.

The burst is 300 Creates at once, which no client repeats, against EC2's documented token buckets: for
CreateFleet, 50 at once and 5 a second.

The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import grpc
import structlog

from benchmarks.figures import Figure, report
from tenon.sandbox import seed
from tenon.server.services.instance_types import build_reply
from tenon.v1 import cloud_provider_pb2 as pb
from tests.support.environment import isolate
from tests.support.sandbox_process import sandbox_process
from tests.support.server import running_server, server_process

CLIENTS = 50
_READS = ("Describe", "Get", "List", "Receive")


def median_ms(work, runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def add_zones(app) -> None:
    ec2 = app.aws.sandbox.session().client("ec2")
    for number, zone in enumerate(seed.ZONE_IDS.keys() - seed.ZONES):
        ec2.create_subnet(VpcId=seed.VPC, AvailabilityZone=zone, CidrBlock=f"10.200.{number}.0/24")


def catalog() -> list[Figure]:
    with running_server(prepare=add_zones) as server:
        call = server.channel.unary_unary("/tenon.v1.CloudProviderService/GetInstanceTypes")
        reply = call(b"")
        server.aws.calls.reset()
        warm = median_ms(lambda: call(b""), 100)
        calls = sum(n for action, n in server.aws.calls.counts().items() if not action.startswith("sqs:"))
        afresh = median_ms(lambda: build_reply(server.app.cloud.catalog.plain_view(), (), True), 7)
    types = pb.GetInstanceTypesResponse.FromString(reply).instance_types
    zones = len({offering.zone for instance_type in types for offering in instance_type.offerings})
    size = f"{len(reply) / 2**20:.2f} MiB, {len(types)} types, {zones} zones"
    return [
        Figure("GetInstanceTypes: AWS calls in 100 warm", str(calls), "0", calls == 0),
        Figure(
            "GetInstanceTypes: warm, afresh", f"{warm:.1f} ms, {afresh:.0f} ms", "1/5", warm * 5 <= afresh
        ),
        Figure("GetInstanceTypes: reply", size, "4 MiB", len(reply) < 4 << 20 and zones == 6),
    ]


def create(server, name: str) -> str:
    while True:
        try:
            return server.provider.Create(
                pb.CreateRequest(name=name, node_pool="default")
            ).instance.provider_id
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(0.2)


def peak_megabytes(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def launches(count: int) -> list[Figure]:
    with (
        sandbox_process() as aws,
        server_process("-f", "examples/pools", "--warm-worker", environment=aws.environment) as server,
    ):
        create(server, "cold")
        aws.calls.reset()
        names = (f"warm-{number}" for number in range(20))
        warm = median_ms(lambda: create(server, next(names)), 20)
        mutating = sum(n for a, n in aws.calls.counts().items() if not a.partition(":")[2].startswith(_READS))

        before, began = len(aws.instances()), time.perf_counter()
        aws.faults.throttle(share=0.2)
        aws.faults.lose_replies(share=0.05)
        with ThreadPoolExecutor(CLIENTS) as clients:
            told = set(clients.map(lambda number: create(server, f"n-{number}"), range(count)))
        seconds = time.perf_counter() - began
        aws.faults.clear()
        launched = aws.instances()[before:]
        most = max(Counter(instance.tags["tenon:name"] for instance in launched).values())
        exact = (
            len(launched) == count and most == 1 and told == {instance.provider_id for instance in launched}
        )

        for pool in ("", "default", "enclaves", "kvm", "raid0"):
            server.provider.GetInstanceTypes(pb.GetInstanceTypesRequest(node_pool=pool))
        server.provider.List(pb.ListRequest())
        megabytes = peak_megabytes(server.process.pid)
        children = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        workers = sum(peak_megabytes(pid) for task in children for pid in task.read_text().split())
    return [
        Figure(
            "Create: mutating calls each, warm", f"{mutating / 20:g}, in {warm:.0f} ms", "1", mutating == 20
        ),
        Figure(
            f"{count} Creates under faults", f"{len(launched)} instances, {seconds:.0f} s", str(count), exact
        ),
        Figure(
            "Peak memory of the server",
            f"{megabytes:.0f} MB; idle worker {workers:.0f} MB",
            "250 MB",
            megabytes < 250,
        ),
    ]


def burst(count: int = 300) -> list[Figure]:
    with (
        sandbox_process() as aws,
        server_process("-f", "examples/pools", environment=aws.environment) as server,
    ):
        create(server, "cold")
        aws.faults.limit_rate()
        aws.calls.reset()
        began = time.perf_counter()
        requests = [pb.CreateRequest(name=f"n-{number}", node_pool="default") for number in range(count)]
        calls = [server.provider.Create.future(request) for request in requests]
        failed = sum(call.exception() is not None for call in calls)
        seconds, launched = time.perf_counter() - began, len(aws.instances()) - 1
        throttled = aws.calls.counts()["ec2:CreateFleet"] - launched
    value = f"{failed} failed, {throttled} throttled, {seconds:.0f} s"
    return [
        Figure(
            f"{count} Creates at once, at EC2's rates", value, "0 failed", launched == count and not failed
        )
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--creates", type=int, default=1000)
    arguments = parser.parse_args()
    isolate()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    return report(catalog() + launches(arguments.creates) + burst())


if __name__ == "__main__":
    sys.exit(main())
