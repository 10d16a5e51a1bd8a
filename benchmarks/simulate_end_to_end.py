"""Simulations as a user meets them: through the command and through gRPC, parsing and the reply included.

    python -m benchmarks.simulate_end_to_end [--prices CSV] [--peer-rate PODS_A_SECOND] [--small]

Cold start   Wall time of `tenon simulate --sandbox` on the shop example, and of `tenon savings --sandbox`
             on the example cluster: the median of three runs, after one that fills the bytecode cache.
gRPC rate    20,000 `diverse` pods as one JSON List and as block YAML, sent to a warm `tenon serve --sandbox`
             on loopback. Timed by the client from the call to the decoded response; the median of three
             seeds. The target is five times --peer-rate, Karpenter's solve rate at 20,000 pods on this
             machine. Without that, it is 2.5 times Karpenter's published 990 pods a second.
Memory       Peak resident size of `tenon simulate --sandbox -o json` on 150,000 `services` pods, which
             holds the sandbox, the solver and the output in one process.
Other calls  Health checks, List and a one-type GetInstanceTypes, in turn and 2 ms apart, for as long as a
             second client process has the 150,000-pod and the 20,000-pod simulation run back to back.

Needs Linux. Exits with status 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import grpc
import yaml

from benchmarks.figures import Figure, report
from benchmarks.workloads import workload
from tenon.model import labels
from tenon.v1 import cloud_provider_pb2 as provider_pb
from tenon.v1 import scheduler_pb2 as pb
from tenon.v1.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.environment import isolate
from tests.support.server import ROOT, TENON, server_process

PUBLISHED_RATE = 990


def as_json(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def as_yaml(objects):
    # Through JSON, so that nothing is written as an alias.
    return yaml.dump_all(json.loads(json.dumps(objects)), Dumper=yaml.CSafeDumper)


def run_command(*arguments, name="simulate"):
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    command = [*TENON, name, "--sandbox", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def simulate(address, text, pods):
    """Seconds."""
    with grpc.insecure_channel(address, options=[("grpc.max_receive_message_length", -1)]) as channel:
        began = time.perf_counter()
        plan = SchedulerServiceStub(channel).Simulate(pb.SimulateRequest(manifests=text))
        seconds = time.perf_counter() - began
    assert len(plan.placements) == pods, f"{len(plan.unschedulable)} pods are unschedulable"
    return seconds


def keep_busy(address, sizes, started):
    texts = [(as_json(workload(kind, pods)), pods) for kind, pods in sizes.items()]
    started.set()
    for text, pods in texts:
        simulate(address, text, pods)


def latencies(server, sizes):
    one_type = provider_pb.GetInstanceTypesRequest(
        node_pool="default",
        requirements=[{"key": labels.INSTANCE_TYPE, "operator": "In", "values": ["m7g.large"]}],
    )
    calls = {
        "health": server.is_serving,
        "List": lambda: server.provider.List(provider_pb.ListRequest()),
        "GetInstanceTypes": lambda: server.provider.GetInstanceTypes(one_type),
    }
    context, found = multiprocessing.get_context("spawn"), defaultdict(list)
    started = context.Event()
    client = context.Process(target=keep_busy, args=(server.address, sizes, started))
    client.start()
    started.wait(120)
    while client.is_alive():
        for name, call in calls.items():
            began = time.perf_counter()
            assert call() is not False, "the server is not serving"
            found[name].append(1000 * (time.perf_counter() - began))
            time.sleep(0.002)
    assert client.exitcode == 0, "the simulations failed"
    return found


def figures(prices, rate, diverse, services):
    for name, example, most in (
        ("simulate", ("-f", "examples/pools", "-f", "examples/workloads/shop.yaml"), 6),
        ("savings", ("-f", "examples/cluster"), 5),
    ):
        seconds = statistics.median([run_command(*prices, *example, name=name)[0] for _ in range(4)][1:])
        yield Figure(f"cold start of {name}", f"{seconds:.1f} s", f"at most {most} s", seconds <= most)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "services.json")
        path.write_text(as_json(workload("services", services)))
        seconds, megabytes = run_command(*prices, "-f", path, "-o", "json")
    yield Figure(
        f"{services:,} services pods",
        f"{megabytes:.0f} MB, {seconds:.1f} s",
        "under 1,000 MB",
        megabytes < 1000,
    )
    with server_process("--sandbox", *prices, "--warm-worker") as server:
        simulate(server.address, as_json(workload("diverse", 100)), 100)
        for form, write in (("JSON", as_json), ("YAML", as_yaml)):
            texts = (write(workload("diverse", diverse, seed)) for seed in (1, 2, 3))
            seconds = statistics.median(simulate(server.address, text, diverse) for text in texts)
            figure = f"{diverse / seconds:,.0f} pods/s, {seconds:.2f} s"
            yield Figure(
                f"{diverse:,} diverse pods, gRPC, {form}",
                figure,
                f"at least {rate:,.0f} pods/s",
                diverse / seconds >= rate,
            )
        for name, times in latencies(server, {"services": services, "diverse": diverse}).items():
            p99 = sorted(times)[int(0.99 * len(times))]
            figure = f"p99 {p99:.1f} ms, max {max(times):.0f} ms of {len(times):,}"
            yield Figure(f"{name} meanwhile", figure, "p99 at most 100 ms", p99 <= 100)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prices", type=Path, help="real on-demand prices; estimates are used without")
    parser.add_argument(
        "--peer-rate", type=float, help="Karpenter's pods a second at 20,000, on this machine"
    )
    parser.add_argument("--small", action="store_true", help="a tenth of the pods, for a smoke run")
    arguments = parser.parse_args()
    isolate()
    prices = ("--prices", arguments.prices.resolve()) if arguments.prices else ()
    rate = 5 * arguments.peer_rate if arguments.peer_rate else 2.5 * PUBLISHED_RATE
    diverse, services = (2000, 15_000) if arguments.small else (20_000, 150_000)
    return report(figures(prices, rate, diverse, services))


if __name__ == "__main__":
    sys.exit(main())
