"""Speed and cost on inputs of other shapes than one plain pool.

    python -m benchmarks.plan_shapes [--prices CSV] [--placement free|exact]

Each input has 2,000 `services` pods, and each time is the least CPU time of two runs of `solve`.

Limits     Weighted pools whose CPU limits add up to one and a half times what the pods request.
minValues  The same pools, which also ask for two families and five types.
Teams      One pool with `team Exists`, and as many Deployments as teams, each selecting its own.
Wide       A pool with no requirements against its c, m and r subset, on three seeds of each
           workload at 1,000 pods.

Memory is this process's peak, catalog included. Exits with status 1 if a target is missed.
"""

import argparse
import copy
import random
import resource
import sys
import time

from benchmarks.figures import Figure, report
from benchmarks.plan_cost import Planner, add_options, cost_of
from benchmarks.workloads import controller, pod_spec, pool, workload
from tenon.scheduler.solve import solve

PODS = 2000
COMMON = {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]}
MIN_VALUES = [
    {"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 2},
    {"key": "node.kubernetes.io/instance-type", "operator": "Exists", "minValues": 5},
]


def requirements_of(node_pool):
    return node_pool["spec"]["template"]["spec"]["requirements"]


def with_pools(count, more=()):
    node_class, model, *pods = workload("services", PODS)
    cores = sum(
        each["spec"]["replicas"]
        * int(each["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1])
        for each in pods
        if each["kind"] == "Deployment"
    )
    pools = [copy.deepcopy(model) for _ in range(count)]
    for number, each in enumerate(pools, 1):
        each["metadata"]["name"] = f"pool-{number}"
        each["spec"] |= {"weight": number, "limits": {"cpu": 1.5 * cores // 1000 // count}}
        requirements_of(each).extend(more)
    return [node_class, *pools, *pods]


def with_teams(count):
    (node_class, node_pool), dice = pool(), random.Random(1)
    requirements_of(node_pool).append({"key": "example.com/team", "operator": "Exists"})
    sizes = [
        (cpu, cpu * dice.choice((1, 2, 4))) for cpu in dice.choices((100, 250, 500, 1000, 2000), k=count)
    ]
    specs = [pod_spec(*size, nodeSelector={"example.com/team": f"team-{n}"}) for n, size in enumerate(sizes)]
    teams = (
        controller("Deployment", f"team-{n}", spec, replicas=PODS // count) for n, spec in enumerate(specs)
    )
    return [node_class, node_pool, *teams]


def on_pool(objects, requirements):
    requirements_of(objects[1])[:] = requirements
    return objects


def seconds(problem):
    times = []
    for _ in range(2):
        began = time.process_time()
        cost_of(solve(problem))
        times.append(time.process_time() - began)
    return min(times)


def figures(planner):
    plain = seconds(planner.problem(workload("services", PODS)))
    yield Figure("One plain pool", f"{plain:.2f} s")
    for name, count, build in (
        ("pools with limits", 50, with_pools),
        ("pools with minValues", 50, lambda count: with_pools(count, MIN_VALUES)),
        ("teams", 500, with_teams),
    ):
        few, many = (seconds(planner.problem(build(n))) for n in (count // 10, count))
        yield Figure(
            f"{count} {name}", f"{many:.2f} s, {many / plain:.1f} times plain", "3", many <= 3 * plain
        )
        yield Figure(f"  against {count // 10}", f"{many / few:.1f} times", "12", many <= 12 * few)
    megabytes = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )
    yield Figure("Peak memory", f"{megabytes:.0f} MB", "400 MB", megabytes <= 400)
    for kind in ("services", "unique", "diverse"):
        worst = max(
            cost_of(solve(planner.problem(on_pool(workload(kind, 1000, seed), []))))
            / cost_of(solve(planner.problem(on_pool(workload(kind, 1000, seed), [COMMON]))))
            for seed in (1, 2, 3)
        )
        yield Figure(f"A wide pool, {kind}", f"at worst {worst:.3f} times its subset", "1.01", worst <= 1.01)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_options(parser)
    given = parser.parse_args()
    return report(figures(Planner(given.prices, given.placement)))


if __name__ == "__main__":
    sys.exit(main())
