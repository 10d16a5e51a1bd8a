"""How fast the solver is, beside Karpenter's own scheduler benchmark.

    python -m benchmarks.plan_speed [KARPENTER_TEST_BINARY] [--prices CSV] [--small]

Every figure is the wall time of `scheduler.solve.solve` alone: from parsed pods to a whole plan, with its
bound and alternatives. It is the median of three seeds, or one run at 150,000 pods. The placement is free,
unless the figure says exact.

Rate      `diverse` at 5,000 and 20,000 pods. Given the test binary of Karpenter's
          pkg/controllers/provisioning/scheduling, its BenchmarkScheduling of the same size runs once just
          before each. Without it, the rates recorded in docs/performance.md stand in.
Scaling   The time for ten times the pods, on each workload.
Cluster   1,000 `diverse` pods against 5,000 nodes that hold 150,000 pods and have no room left.
Memory    Peak resident size of this process, catalog included, once 150,000 `services` pods are planned.

Exits with status 1 if a target is missed.
"""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace

from benchmarks.figures import Figure, report
from benchmarks.plan_cost import cost_of, read_problem, workload_pools
from benchmarks.workloads import workload
from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.quantity import GI, Resources
from tenon.scheduler.problem import ExistingNode, Options, PodTemplate
from tenon.scheduler.solve import solve

# Karpenter v1.14.1 on the machine of docs/performance.md, in pods a second.
RECORDED_RATES = {5000: 278, 20_000: 222}
PODS_PER_NODE = 30


def timed(problem, placement="free"):
    problem = replace(problem, options=Options(free_placement=placement == "free"))
    began = time.perf_counter()
    plan = solve(problem)
    seconds = time.perf_counter() - began
    cost_of(plan)
    return seconds


def median_seconds(pools, kind, pods, placement="free"):
    problems = (read_problem(workload(kind, pods, seed), pools) for seed in (1, 2, 3))
    return statistics.median(timed(problem, placement) for problem in problems)


def peer_rate(binary, pods):
    command = [binary, "-test.run=^$", f"-test.bench=^BenchmarkScheduling{pods}$", "-test.benchtime=1x"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([0-9.]+) pods/sec", output)[1])


def full_nodes(count):
    """Their pods carry the labels that the pending pods' rules select, and each has a name of its own."""
    size = Resources({"cpu": 500, "memory": GI})
    room = Resources({"cpu": 500 * PODS_PER_NODE, "memory": 64 * GI, "pods": 110})
    for node in range(count):
        own = Labels({labels.HOSTNAME: f"node-{node}", labels.ZONE: f"us-east-1{'abc'[node % 3]}"})
        pods = (Labels(group="abcdefg"[(node + i) % 7], pod=f"{node}-{i}") for i in range(PODS_PER_NODE))
        yield ExistingNode(
            f"node-{node}",
            own,
            room,
            pods=tuple(PodTemplate("default", pod_labels, size) for pod_labels in pods),
        )


def figures(pools, peer, shrink):
    timed(read_problem(workload("diverse", 100), pools))
    pods = 150_000 // shrink
    seconds = timed(read_problem(workload("services", pods), pools))
    megabytes = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )
    yield Figure(
        f"{pods:,} services pods",
        f"{seconds:.2f} s, {megabytes:.0f} MB",
        "under 1,000 MB",
        megabytes < 1000,
    )

    for pods in (5000, 20_000) if shrink == 1 else (500,):
        theirs = peer_rate(peer, pods) if peer and shrink == 1 else RECORDED_RATES.get(pods)
        for placement, times in (("exact", 50), ("free", 15)):
            rate = pods / median_seconds(pools, "diverse", pods, placement)
            name, figure = f"{pods:,} diverse pods, {placement}", f"{rate:,.0f} pods/s"
            if theirs:
                figure += f", {rate / theirs:.1f} times Karpenter's {theirs:,.0f}"
            yield Figure(
                name, figure, f"at least {times} times" if theirs else "", rate >= times * (theirs or 0)
            )

    for kind in ("services", "unique", "diverse"):
        few, many = (median_seconds(pools, kind, pods // shrink) for pods in (2000, 20_000))
        what = f"{kind}, {2000 // shrink:,} to {20_000 // shrink:,} pods"
        yield Figure(
            what,
            f"{few:.2f} s to {many:.2f} s, {many / few:.1f} times",
            "at most 12 times",
            many <= 12 * few,
        )

    nodes = tuple(full_nodes(5000 // shrink))
    problems = (
        replace(read_problem(workload("diverse", 1000, seed), pools), nodes=nodes) for seed in (1, 2, 3)
    )
    seconds = statistics.median(map(timed, problems))
    yield Figure(f"1,000 pods, {len(nodes):,} full nodes", f"{seconds:.2f} s", "at most 5 s", seconds <= 5)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", nargs="?", metavar="KARPENTER_TEST_BINARY")
    parser.add_argument(
        "--prices", default="", metavar="CSV", help="real on-demand prices; estimates without"
    )
    parser.add_argument("--small", action="store_true", help="a tenth of the pods, for a smoke run")
    arguments = parser.parse_args()
    return report(figures(workload_pools(arguments.prices), arguments.peer, 10 if arguments.small else 1))


if __name__ == "__main__":
    sys.exit(main())
