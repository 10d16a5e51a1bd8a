"""One Cluster Autoscaler loop against Tenon, and against a Python server that does nothing.

    python -m benchmarks.autoscaler_loop [--groups N] [--nodes N] [--rounds N]

The loop is that of an idle 1.35 client, made one call at a time over loopback: Refresh and NodeGroups; a
template, the members and two target sizes for each group; and for each node one NodeGroupForNode, with a real
node's labels, and 3 or 4 NodeGroupGetOptions (3.6 on average). The client sends ready-made bytes and parses
no reply, which leaves the servers the largest share of the time.

Each server has a process of its own. The one that does nothing is grpcio's threaded server, which neither
parses a request nor fills a reply. Tenon runs whole, with its metrics and background jobs, on the sandbox.
They take turns every 250 calls, so that other load on the machine falls on both alike. The figure is the
ratio of the median loops. An AWS call counts if a thread that serves RPCs makes it; the background jobs go on
making theirs.

The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

import grpc

from benchmarks.figures import Figure, report
from tenon.externalgrpc import externalgrpc_pb2 as pb
from tenon.server.logs import log_for_command
from tenon.v1 import cloud_provider_pb2 as v1
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub
from tests.server.autoscaler.client import Client
from tests.server.autoscaler.pools import pool_of
from tests.support.environment import isolate
from tests.support.server import running_server

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]

MOST_RATIO = 1.5
_CALLS_A_TURN = 250
# Each makes ten groups: five shapes in two capacity types.
_TYPES = [
    f"{family}.{size}" for family in ("m5", "m6i") for size in ("large", "xlarge", "2xlarge", "4xlarge")
]
_TYPES += ["m5.8xlarge", "m6i.8xlarge"]


def serve_tenon(pipe, groups: int) -> None:
    isolate()
    log_for_command()
    pools = [pool_of(f"pool-{n}", *_TYPES, capacity=["spot", "on-demand"]) for n in range(groups // 10)]
    with running_server(*pools) as server:
        callers = []
        server.aws.calls.subscribe(lambda _: callers.append(threading.current_thread().name))
        pipe.send(server.address)
        pipe.recv()
        pipe.send(sum(name.startswith("rpc") for name in callers))


def serve_nothing(pipe) -> None:
    handler = grpc.unary_unary_rpc_method_handler(lambda _request, _context: b"")
    server = grpc.server(ThreadPoolExecutor(8))
    server.add_registered_method_handlers(
        SERVICE.full_name, {method.name: handler for method in SERVICE.methods}
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    pipe.send(f"127.0.0.1:{port}")
    pipe.recv()


@contextmanager
def in_process(serve, *arguments):
    """Yields a channel to the server, and the pipe to it."""
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    process = processes.Process(target=serve, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        with grpc.insecure_channel(ours.recv(), options=[("grpc.max_receive_message_length", -1)]) as channel:
            yield channel, ours
    finally:
        process.kill()
        process.join()


def populate(channel, nodes: int) -> list[tuple[str, bytes]]:
    """Spreads the nodes over the groups, and returns the calls of one loop."""
    client = Client(channel)
    groups = list(client.groups())
    for index, group in enumerate(groups):
        if count := len(range(index, nodes, len(groups))):
            client.grow(group, count)
    calls = [("Refresh", pb.RefreshRequest()), ("NodeGroups", pb.NodeGroupsRequest())]
    for group in groups:
        for name in ("TemplateNodeInfo", "Nodes", "TargetSize", "TargetSize"):
            calls.append((f"NodeGroup{name}", getattr(pb, f"NodeGroup{name}Request")(id=group)))
    instances = CloudProviderServiceStub(channel).List(v1.ListRequest()).instances
    assert len(instances) == nodes == sum(map(client.target, groups))
    defaults = {"scaleDownUtilizationThreshold": 0.5, "scaleDownUnneededDuration": {"seconds": 600}}
    for index, instance in enumerate(instances):
        node = pb.ExternalGrpcNode(
            providerID=instance.provider_id, name=f"node-{index}", labels=instance.labels
        )
        options = pb.NodeGroupAutoscalingOptionsRequest(
            id=client.group_of(instance.provider_id), defaults=defaults
        )
        calls.append(("NodeGroupForNode", pb.NodeGroupForNodeRequest(node=node)))
        calls += [("NodeGroupGetOptions", options)] * (4 if index % 5 < 3 else 3)
    return [(name, request.SerializeToString()) for name, request in calls]


def loop_seconds(channels, calls: list[tuple[str, bytes]]) -> list[float]:
    """How long the loop takes on each channel."""
    stubs = [
        {
            method.name: channel.unary_unary(f"/{SERVICE.full_name}/{method.name}")
            for method in SERVICE.methods
        }
        for channel in channels
    ]
    seconds = [0.0] * len(stubs)
    for start in range(0, len(calls), _CALLS_A_TURN):
        for index, methods in enumerate(stubs):
            began = time.perf_counter()
            for name, request in calls[start : start + _CALLS_A_TURN]:
                methods[name](request, timeout=5)
            seconds[index] += time.perf_counter() - began
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--groups", type=int, default=100, choices=range(10, 301, 10), metavar="TENS")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    with in_process(serve_tenon, given.groups) as (tenon, pipe), in_process(serve_nothing) as (nothing, _):
        calls = populate(tenon, given.nodes)
        groups = len(Client(tenon).groups())
        loop_seconds((tenon, nothing), calls[:_CALLS_A_TURN])  # Connects, and starts the servers' threads.
        rounds = [loop_seconds((tenon, nothing), calls) for _ in range(given.rounds)]
        pipe.send("done")
        aws_calls = pipe.recv()
    ours, floor = map(median, zip(*rounds, strict=True))
    print(f"{len(calls)} calls for {groups} groups and {given.nodes} nodes, {given.rounds} rounds")
    figure = f"{ours:.2f} s, {floor:.2f} s: {ours / floor:.2f} times"
    figures = [
        Figure(
            "One loop: Tenon, a do-nothing server", figure, f"{MOST_RATIO} times", ours <= MOST_RATIO * floor
        ),
        Figure("AWS calls made in answering", str(aws_calls), "0", aws_calls == 0),
    ]
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
