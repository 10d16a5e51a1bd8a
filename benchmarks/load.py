"""What a large cluster costs: 200 classes, each with a pool, and 5,000 instances, at the start and when idle.

    python -m benchmarks.load                    # needs etcd and kube-apiserver on PATH
    python -m benchmarks.load --no-kubernetes

No two classes are alike (`load_manifests.py`). Half of the pools allow every amd64 type. --max-node-groups is
5,000, so that every pool has groups, and the instances are spread over two groups of each pool. The sandbox
runs in a process of its own. The figures are the CPU time and the peak resident size of `tenon serve` alone,
with its metrics and its interruption queue on.

The start runs from the process's birth until 10 s after Cluster Autoscaler's first call, with the instances
already there. Idle is the 130 s after that, which hold two refreshes of the classes. A listing begins 30 s
after the last one ended, and the pages are counted. Throughout, Cluster Autoscaler's Refresh and NodeGroups
come every 10 s. The rest of its loop is in `autoscaler_loop`.

The second server also has Kubernetes access and --handle-interruptions, and every instance has a Node
(`load_nodes.py`), from which it learns that instance's allocatable.

The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import load_manifests, load_nodes
from benchmarks.figures import Figure, report
from benchmarks.provider import peak_megabytes
from tenon.model.clock import Clock
from tenon.model.cluster import Cluster
from tenon.provider import Clients, Cloud, ProviderSettings
from tenon.sandbox import seed
from tenon.v1 import cloud_provider_pb2 as pb
from tests.server.autoscaler.client import Client, is_placeholder
from tests.support.control_plane import control_plane
from tests.support.environment import isolate
from tests.support.manifests import as_text
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process

MOST_START_SECONDS, MOST_IDLE_CORES = 20, 0.1
# The chart's request, which is a quarter of its limit.
MOST_MEGABYTES = 512 * 2**20 / 1e6
LOOP_SECONDS, IDLE_SECONDS = 10, 130
_GROUPS_A_POOL = 2


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def populate(aws, arguments: list[str], classes: int, instances: int) -> None:
    iam = aws.session().client("iam")
    for number in range(classes):
        iam.create_role(RoleName=load_manifests.role_of(number), AssumeRolePolicyDocument="{}")
    with server_process(*arguments, environment=aws.environment) as server:
        client, by_pool = Client(server.channel), defaultdict(list)
        for group in client.groups():
            by_pool[group.partition("_")[0]].append(group)
        assert len(by_pool) == classes, f"only {len(by_pool)} pools have groups: {server.log()[-2000:]}"
        chosen = [
            groups[(number + turn * len(groups) // _GROUPS_A_POOL) % len(groups)]
            for number, groups in enumerate(by_pool.values())
            for turn in range(_GROUPS_A_POOL)
        ]
        for index, group in enumerate(chosen[:instances]):
            client.increase(group, len(range(index, instances, len(chosen))))
        for group in chosen[:instances]:
            eventually(lambda group=group: _has_launched(client, group), f"{group} to launch", seconds=600)


def _has_launched(client: Client, group: str) -> bool:
    members = client.members(group)
    failures = [member.status.errorInfo for member in members if member.status.errorInfo.errorCode]
    assert not failures, failures[0]
    return not any(map(is_placeholder, members))


def run_autoscaler(client: Client, seconds: int) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        client.groups()
        time.sleep(min(LOOP_SECONDS, left))


def measure(name: str, aws, arguments: list[str], instances: int) -> Iterator[Figure]:
    with server_process(*arguments, environment=aws.environment) as server:
        client, pid = Client(server.channel), server.process.pid
        run_autoscaler(client, LOOP_SECONDS)
        start, began = cpu_seconds(pid), time.monotonic()
        yield Figure(
            f"{name}: start", f"{start:.1f} CPU-seconds", str(MOST_START_SECONDS), start < MOST_START_SECONDS
        )
        aws.calls.reset()
        run_autoscaler(client, IDLE_SECONDS)
        cores = (cpu_seconds(pid) - start) / (time.monotonic() - began)
        calls, megabytes = aws.calls.counts(), peak_megabytes(pid)
        groups = client.groups()
        pools = {group.partition("_")[0] for group in groups}
        listed = sum(len(server.provider.List(pb.ListRequest(node_pool=pool)).instances) for pool in pools)
    assert listed == instances, f"the server lists {listed} instances"
    yield Figure(f"{name}: idle", f"{cores:.3f} core", str(MOST_IDLE_CORES), cores < MOST_IDLE_CORES)
    yield Figure(f"{name}: peak memory", f"{megabytes:.0f} MB", "512 MiB", megabytes < MOST_MEGABYTES)
    pages = calls.get("ec2:DescribeInstances", 0)
    yield Figure(
        f"{name}: meanwhile", f"{len(groups)} groups; {sum(calls.values())} AWS calls, {pages} of them pages"
    )


def listings(aws) -> Figure:
    """In this process, which waits while the sandbox answers."""
    cloud = Cloud(
        Clients(aws.session()), Clock(), ProviderSettings(), Cluster(seed.CLUSTER, "", "", "", "", "")
    )
    cloud.load_catalog()
    pages = cloud.clients.ec2.get_paginator("describe_instances").paginate(PaginationConfig={"PageSize": 100})
    seconds = []
    for listing in (lambda: deque(pages, maxlen=0), cloud.refresh_instances, cloud.refresh_instances):
        began = time.thread_time()
        listing()
        seconds.append(time.thread_time() - began)
    return Figure(
        "A listing: botocore, all new, unchanged", "{:.1f}, {:.1f}, {:.2f} CPU-seconds".format(*seconds)
    )


def figures(classes: int, instances: int, wide_share: float, has_kubernetes: bool) -> Iterator[Figure]:
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "pools.yaml")
        file.write_text(as_text(*load_manifests.manifests(classes, wide_share)))
        aws = stack.enter_context(sandbox_process())
        arguments = ["-f", str(file), "--max-node-groups", "5000", "--interruption-queue", seed.QUEUE]
        arguments += ["--metrics-listen", "127.0.0.1:0"]
        populate(aws, arguments, classes, instances)
        yield listings(aws)
        yield from measure("AWS alone", aws, arguments, instances)
        if has_kubernetes:
            cluster = stack.enter_context(control_plane())
            stack.enter_context(load_nodes.reporting(cluster, load_nodes.register(cluster, aws.instances())))
            arguments += ["--kubeconfig", str(cluster.kubeconfig), "--handle-interruptions"]
            yield from measure("With Kubernetes", aws, arguments, instances)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--classes", type=int, default=200)
    parser.add_argument("--instances", type=int, default=5000)
    parser.add_argument("--wide-share", type=float, default=0.5, help="the share of the pools that are wide")
    parser.add_argument("--no-kubernetes", action="store_true")
    given = parser.parse_args()
    isolate()
    return report(figures(given.classes, given.instances, given.wide_share, not given.no_kubernetes))


if __name__ == "__main__":
    sys.exit(main())
