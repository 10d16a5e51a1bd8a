"""How quickly interruptions are delivered, and how quickly warned nodes are cordoned.

    python -m benchmarks.interruptions [--events 5000] [--samples 500] [--nodes 500]

Tenon and the sandbox's AWS each run in a process of their own, and talk HTTP over loopback.

Throughput  Each event is a different interruption of one of Tenon's instances, four kinds an instance. A
            watcher acknowledges what it gets. The clock runs from the start of the enqueueing until the
            watcher has every id. Tenon puts off its deletes during a burst, so "emptying" runs on until all
            are marked and deleted too. The bare boto3 loop has as many threads as Tenon has receiving and
            deleting, and empties as many events from the same queue. Each of `--rounds` has a new
            sandbox and server, and the medians are compared.
Latency     One event at a time on an idle queue, from before it is sent until a watcher has it.
Cordons     Nodes on a real kube-apiserver, with three pods each, all get a spot warning at once. The clock
            runs from before the first is sent until a watch on the Nodes has seen the last one cordoned.
            `--nodes 0` skips this part, which needs etcd and kube-apiserver.

The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from statistics import median

from botocore.config import Config

from benchmarks.figures import Figure, report
from tenon.controllers.interruptions import DELETERS, RECEIVERS
from tenon.v1 import cloud_provider_pb2 as pb
from tests.provider.interruptions.bodies import health, rebalance, spot, state_change
from tests.server.interruptions.world import NODES, Machine, World, id_of
from tests.support.control_plane import control_plane
from tests.support.environment import isolate
from tests.support.manifests import as_text, class_manifest, pool_manifest
from tests.support.programs import eventually
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process

KINDS = (spot, rebalance, health, lambda instance: state_change("stopping", instance))
THREADS = RECEIVERS + DELETERS
LIMIT_SECONDS = 300


@contextmanager
def polling_server(aws, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        (pools := Path(folder, "pools.yaml")).write_text(as_text(class_manifest(), pool_manifest()))
        flags = ["-f", pools, "--interruption-queue", "sandbox", *arguments]
        with server_process(*flags, environment=aws.environment) as server:
            yield server


def launch(server, name, count):
    requests = (
        pb.CreateRequest(name=f"{name}-{start}", count=min(500, count - start))
        for start in range(0, count, 500)
    )
    launched = [instance for request in requests for instance in server.provider.Create(request).instances]

    def are_running():
        return all(
            instance.state == "running" for instance in server.provider.List(pb.ListRequest()).instances
        )

    eventually(are_running, "the instances to run", LIMIT_SECONDS, pause=0.5)
    return launched


def events_for(instance_ids, count):
    return [kind(instance_id) for kind in KINDS for instance_id in instance_ids][:count]


def await_empty(aws):
    eventually(lambda: not sum(aws.queue_depth()), "the queue to empty", LIMIT_SECONDS, pause=0.02)


def bare_rate(aws, bodies):
    sqs = aws.session().client("sqs", config=Config(max_pool_connections=THREADS))
    url, deleted, done = sqs.get_queue_url(QueueName="sandbox")["QueueUrl"], [], threading.Event()

    def loop():
        while not done.is_set():
            reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=1)
            if messages := reply.get("Messages"):
                entries = [
                    {"Id": str(n), "ReceiptHandle": m["ReceiptHandle"]} for n, m in enumerate(messages)
                ]
                deleted.extend(sqs.delete_message_batch(QueueUrl=url, Entries=entries)["Successful"])
                if len(deleted) >= len(bodies):
                    done.set()

    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(THREADS):
            pool.submit(loop)
        began = time.perf_counter()
        aws.enqueue(bodies)
        finished, seconds = done.wait(LIMIT_SECONDS), time.perf_counter() - began
        done.set()
    assert finished, "the bare loop did not empty the queue"
    return len(bodies) / seconds


def tenon_rates(aws, server, bodies):
    """Delivered a second, and gone from the queue a second."""
    watch = server.provider.WatchInterruptions(pb.WatchInterruptionsRequest(), timeout=LIMIT_SECONDS)
    seen, unacknowledged = set(), []

    def acknowledge():
        if ids := [unacknowledged.pop() for _ in range(len(unacknowledged))]:
            server.provider.AckInterruptions(pb.AckInterruptionsRequest(ids=ids))

    with ThreadPoolExecutor(1) as pool:
        began = time.perf_counter()
        aws.enqueue(bodies)
        while len(seen) < len(bodies):
            ids = [interruption.id for interruption in next(watch).interruptions]
            seen.update(ids)
            unacknowledged += ids
            pool.submit(acknowledge)
        delivered = time.perf_counter() - began
    await_empty(aws)
    watch.cancel()
    return len(bodies) / delivered, len(bodies) / (time.perf_counter() - began)


def latencies(aws, server, instance_ids, count):
    watch = server.provider.WatchInterruptions(pb.WatchInterruptionsRequest(), timeout=LIMIT_SECONDS)
    found, ids = [], []
    for body in events_for(instance_ids, count):
        time.sleep(0.01)
        began = time.perf_counter()
        aws.enqueue([body])
        (interruption,) = next(watch).interruptions
        found.append(time.perf_counter() - began)
        ids.append(interruption.id)
    watch.cancel()
    server.provider.AckInterruptions(pb.AckInterruptionsRequest(ids=ids))
    await_empty(aws)
    return found


def cordon_times(count):
    with control_plane() as cluster, sandbox_process() as aws:
        kube = cluster.kube
        with polling_server(aws, "--handle-interruptions", "--kubeconfig", cluster.kubeconfig) as server:
            world = World(cluster, aws, server)
            machines = [Machine(world, instance) for instance in launch(server, "warned", count)]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(Machine.register, machines))
                list(pool.map(Machine.run_pod, machines * 3))
            version = kube.call("GET", NODES, query={"limit": 1})["metadata"]["resourceVersion"]
            cordoned, began = {}, time.perf_counter()
            aws.enqueue([spot(machine.id) for machine in machines])
            while time.perf_counter() - began < LIMIT_SECONDS:
                with kube.watch(NODES, version) as events:
                    for node in (event["object"] for event in events):
                        version = node["metadata"]["resourceVersion"]
                        if node.get("spec", {}).get("unschedulable"):
                            cordoned.setdefault(node["metadata"]["name"], time.perf_counter() - began)
                        if len(cordoned) == count:
                            return sorted(cordoned.values())
    raise AssertionError(f"only {len(cordoned)} of {count} nodes were cordoned")


def one_round(events, samples):
    instances = math.ceil(events / len(KINDS))
    with sandbox_process() as aws:
        bare = bare_rate(aws, events_for([f"i-{number:017x}" for number in range(instances)], events))
        with polling_server(aws) as server:
            ids = list(map(id_of, launch(server, "fleet", instances + math.ceil(samples / len(KINDS)))))
            found = latencies(aws, server, ids[instances:], samples)
            return bare, *tenon_rates(aws, server, events_for(ids[:instances], events)), found


def delivery(events, rounds, samples):
    *rates, times = zip(*(one_round(events, math.ceil(samples / rounds)) for _ in range(rounds)), strict=True)
    (bare, delivered, emptied), found = map(median, rates), sorted(chain(*times))
    share = f"{delivered / bare:.0%} of {bare:,.0f}/s (emptying: {emptied / bare:.0%})"
    p50, p99 = 1000 * median(found), 1000 * found[math.ceil(0.99 * len(found)) - 1]
    return [
        Figure(f"{events:,} events delivered", f"{delivered:,.0f}/s", "300/s", delivered >= 300),
        Figure(f"Against a bare loop of {THREADS} threads", share, "80%", delivered >= 0.8 * bare),
        Figure("Idle queue to a watcher", f"p99 {p99:.1f} ms (p50 {p50:.1f} ms)", "100 ms", p99 <= 100),
    ]


def cordons(count):
    found = cordon_times(count)
    figure = f"{found[-1]:.1f} s (half in {median(found):.1f} s)"
    return [Figure(f"{count} warned nodes, all cordoned", figure, "15 s", found[-1] <= 15)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in {"events": 5000, "rounds": 3, "samples": 500, "nodes": 500}.items():
        parser.add_argument(f"--{flag}", type=int, default=default, help=f"default {default}")
    sizes = parser.parse_args()
    if min(sizes.events, sizes.rounds, sizes.samples) < 1:
        parser.error("--events, --rounds and --samples must be at least 1")
    isolate()
    status = report(delivery(sizes.events, sizes.rounds, sizes.samples))
    if sizes.nodes:
        status |= report(cordons(sizes.nodes))
    return status


if __name__ == "__main__":
    sys.exit(main())
