"""What a plan comes to when the real kube-scheduler, with its default scores, places the pods.

    python -m benchmarks.plan_realised [--prices CSV] [--placement free|exact] [--seeds 10] [KIND ...]

For each seed, a fresh control plane gets the plan's nodes and then 1,000 pods, one at a time in a shuffled
order. Deployments' pods have ReplicaSets, so kube-scheduler spreads them. Those that it refuses are planned
again against the cluster as it then is, until all are bound. The bill is the price of all the nodes, and the
bound is the first plan's.

Needs etcd, kube-apiserver and kube-scheduler on PATH. Exits with status 1 if a target is missed.
"""

import argparse
import os
import random
import statistics
import sys
from dataclasses import replace
from typing import NamedTuple

from benchmarks.figures import Figure, report
from benchmarks.plan_cost import Planner, add_options
from benchmarks.workloads import HOST, KINDS, workload
from tenon.model.frozen import Labels
from tenon.scheduler.solve import solve
from tests.support.control_plane import control_plane
from tests.support.oracle_objects import node_object, pending_pods, planned_objects
from tests.support.programs import eventually

MOST_OVER_BOUND = {"services": 1.12, "unique": 1.07, "diverse": 1.18}
MEDIAN_OVER_BOUND = {"services": 1.08}
SCHEDULER = {
    "percentageOfNodesToScore": 100,
    "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
}
PODS = "/api/v1/namespaces/default/pods"
MOST_PLANS = 8


class Outcome(NamedTuple):
    pending_at_first: float
    over_plan: float
    over_bound: float


def schedule(cluster, pod):
    """The node that the pod gets. A pod that gets none is deleted again."""
    path = f"{PODS}/{cluster.must('POST', PODS, pod)['metadata']['name']}"

    def judged():
        seen = cluster.must("GET", path)
        return (seen["spec"].get("nodeName") or seen["status"].get("conditions")) and seen

    if not (node := eventually(judged, "a verdict", seconds=120, pause=0.003)["spec"].get("nodeName")):
        cluster.must("DELETE", f"{path}?gracePeriodSeconds=0")
    return node


def add_nodes(cluster, objects, plan, turn):
    names = (f"turn-{turn}-{node.name}" for node in plan.nodes)
    nodes = [
        replace(n, name=name, labels=Labels(n.labels | {HOST: name}))
        for n, name in zip(plan.nodes, names, strict=True)
    ]
    added = [
        each for each in planned_objects(objects, replace(plan, nodes=nodes)) if each["kind"] != "CSINode"
    ]
    marker = {"marker": str(turn)}
    taint = {"key": "marker", "effect": "NoSchedule"}
    for each in (*added, node_object(f"marker-{turn}", marker, [taint], {"pods": "1"})):
        cluster.must("POST", PODS if each["kind"] == "Pod" else "/api/v1/nodes", each)
    # Once this binds, kube-scheduler has seen all that came before.
    spec = {
        "containers": [{"name": "main", "image": "app"}],
        "nodeSelector": marker,
        "tolerations": [{"operator": "Exists"}],
    }
    eventually(
        lambda: schedule(cluster, {"metadata": {"name": f"marker-{turn}"}, "spec": spec}),
        "kube-scheduler",
        seconds=120,
    )
    return added


def owned_pods(cluster, objects):
    pods = list(pending_pods(objects).values())
    owners = {}
    for each in (each for each in objects if each["kind"] == "Deployment"):
        made = cluster.must(
            "POST", "/apis/apps/v1/namespaces/default/replicasets", each | {"kind": "ReplicaSet"}
        )
        reference = {key: made["metadata"][key] for key in ("name", "uid")}
        owners[reference["name"]] = reference | {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "controller": True,
        }
    for pod in pods if owners else ():
        pod["metadata"]["ownerReferences"] = [owners[pod["metadata"]["labels"]["app"]]]
    return pods


def realise(planner, objects, seed):
    first = plan = solve(planner.problem(objects))
    known, bill, shares = [each for each in objects if each["kind"] not in ("Deployment", "Pod")], 0, []
    with control_plane(scheduler=SCHEDULER) as cluster:
        pending = owned_pods(cluster, objects)
        random.Random(seed).shuffle(pending)
        for turn in range(MOST_PLANS):
            known += add_nodes(cluster, objects, plan, turn)
            bill += plan.price_per_hour
            verdicts = [(pod, schedule(cluster, pod)) for pod in pending]
            known += (pod | {"spec": pod["spec"] | {"nodeName": node}} for pod, node in verdicts if node)
            pending = [pod for pod, node in verdicts if not node]
            shares.append(len(pending) / len(first.placements))
            if not pending:
                return Outcome(shares[0], bill / first.price_per_hour, bill / first.lower_bound)
            plan = solve(planner.problem([*known, *pending]))
    sys.exit(f"{len(pending)} pods never bound")


def figures(planner, kinds, seeds):
    for kind in kinds:
        outcomes = []
        for seed in seeds:
            outcomes.append(realise(planner, workload(kind, 1000, seed), seed))
            print(kind, seed, *(f"{value:.3f}" for value in outcomes[-1]), file=sys.stderr, flush=True)
        pending, over_plan, over_bound = map(max, zip(*outcomes, strict=True))
        median = statistics.median(outcome.over_bound for outcome in outcomes)
        yield Figure(f"{kind}: pending at first, at worst", f"{pending:.1%}", "1%", pending <= 0.01)
        yield Figure(f"{kind}: bill over plan, at worst", f"{over_plan:.3f}", "1.02", over_plan <= 1.02)
        most = MOST_OVER_BOUND[kind]
        yield Figure(f"{kind}: bill over bound, at worst", f"{over_bound:.3f}", str(most), over_bound <= most)
        usual = MEDIAN_OVER_BOUND.get(kind)
        yield Figure(
            f"{kind}: at the median", f"{median:.3f}", str(usual or ""), not usual or median <= usual
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_options(parser)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND")
    given = parser.parse_args()
    # The control plane's work comes one request at a time, so more threads and collections only cost CPU.
    os.environ.update(GOGC="800", GOMAXPROCS="1")
    return report(figures(Planner(given.prices, given.placement), given.kinds, range(1, given.seeds + 1)))


if __name__ == "__main__":
    sys.exit(main())
