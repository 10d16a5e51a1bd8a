"""Has the real kube-scheduler judge the plans for seeded random clusters.

    python -m benchmarks.plan_oracle [--clusters 2000] [--verdicts FILE]

Each cluster (tests/support/random_clusters.py) has up to 3 pools, 4 existing nodes, 2 DaemonSets and 5
Deployments, which mix all the placement rules, and some pods that claim volumes and devices. Half are planned
for free placement. One etcd, kube-apiserver and kube-scheduler judge them all
(tests/support/oracle.py). A plan is faulty if a placement is refused at its turn, or if a pod that it calls
unschedulable passes kube-scheduler's filters on any node afterwards.

Half of the plans have free placement. With --verdicts, a plan that has passed is not judged again unless it
or its cluster has changed, so a run can be resumed.

Needs etcd, kube-apiserver and kube-scheduler on PATH. Exits with status 1 if any plan is faulty.
"""

import argparse
import hashlib
import json
import os
import sys
from collections import Counter
from pathlib import Path

from benchmarks.figures import Figure, report
from tenon.scheduler.solve import solve
from tests.support.oracle import running_oracle
from tests.support.oracle_objects import planned_objects
from tests.support.random_clusters import random_cluster


def fingerprint(objects, plan):
    refused = [refusal.pod for refusal in plan.unschedulable]
    shown = [objects, list(planned_objects(objects, plan)), plan.placements, refused]
    return hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()


def figures(clusters, totals):
    faulty = totals["faulty"]
    yield Figure(f"Faulty plans, of {clusters:,}", str(faulty), "0", faulty == 0)
    yield Figure("Placements accepted", f"{totals['placed']:,}, with {totals['nodes']:,} new nodes")
    yield Figure("Pods rightly called unschedulable", f"{totals['unschedulable']:,}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clusters", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--verdicts", type=Path, default=Path(os.devnull), metavar="FILE")
    arguments = parser.parse_args()
    # The control plane's work comes one request at a time, so more threads and collections only cost CPU.
    os.environ.update(GOGC="800", GOMAXPROCS="1")
    totals = Counter()
    with arguments.verdicts.open("a+") as verdicts, running_oracle() as oracle:
        verdicts.seek(0)
        passed = set(verdicts.read().split())
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.clusters):
            objects, problem = random_cluster(seed)
            plan = solve(problem)
            if (key := fingerprint(objects, plan)) not in passed:
                if faults := oracle.faults(objects, plan):
                    totals["faulty"] += 1
                    print(f"seed {seed}: {faults[0]}", flush=True)
                    continue
                print(key, file=verdicts, flush=True)
            totals.update(
                placed=len(plan.placements), unschedulable=len(plan.unschedulable), nodes=len(plan.nodes)
            )
    return report(figures(arguments.clusters, totals))


if __name__ == "__main__":
    sys.exit(main())
