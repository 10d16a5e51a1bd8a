"""What exact plans cost, against a lower bound and against first-fit-decreasing.

    python -m benchmarks.plan_cost [--prices CSV] [--small]

The workloads are those of benchmarks/workloads.py, on the sandbox's whole catalog. Each row shows the median
and the worst of its seeds.

Bound      The cheapest fractional set of the pool's types whose allocatable, after DaemonSets, covers the
           total CPU, memory and pod count. It is worked out here, apart from the bound that the plan reports,
           which is never lower. It ignores placement rules, so no `diverse` plan comes near it.
First fit  The same solver and rules, but pods go largest first onto the first node that some type could still
           stretch to, and each node becomes the cheapest type that holds it at the end.

The targets are set for real prices. Exits with status 1 if one is missed.
"""

import argparse
import statistics
import sys
from collections import Counter

import highspy

from benchmarks.figures import Figure, report
from benchmarks.workloads import workload
from tenon.model.documents import Document
from tenon.model.manifests import Manifests
from tenon.model.pools.matching import narrowed
from tenon.model.quantity import CPU, MEMORY, PODS
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.first_fit import first_fit
from tenon.scheduler.problem import Options
from tenon.scheduler.reading import Question, read_scenario
from tenon.scheduler.solve import solve
from tenon.server.aws import open_aws
from tenon.server.options.aws import AwsOptions
from tenon.server.simulation.offers import resolve_pools
from tests.support.environment import isolate

# Pods, and how many seeds.
SIZES = ((100, 20), (1000, 10), (5000, 3), (20_000, 1))
SMALL_SIZES = ((100, 2), (1000, 1))
# First fit takes quadratic time.
MOST_FOR_FIRST_FIT = 5000


class Planner:
    """Reads objects, pools among them, into problems on the sandbox's whole catalog."""

    def __init__(self, prices, placement):
        isolate()
        self._aws = open_aws(AwsOptions(sandbox=True, prices=prices))
        self._aws.cloud.load_catalog()
        self._question = Question(options=Options(free_placement=placement == "free"))

    def problem(self, objects):
        documents = [Document(obj) for obj in objects]
        pools, _ = resolve_pools(self._aws.cloud, Manifests.from_documents(documents), self._aws.defaults)
        return read_scenario(documents, pools, self._question).problem


def add_options(parser):
    parser.add_argument(
        "--prices", default="", metavar="CSV", help="real on-demand prices; estimates without"
    )
    parser.add_argument("--placement", choices=("free", "exact"), default="free")


def workload_pools(prices):
    isolate()
    aws = open_aws(AwsOptions(sandbox=True, prices=prices))
    aws.cloud.load_catalog()
    manifests = Manifests.from_documents(map(Document, workload("unique", 0)))
    return resolve_pools(aws.cloud, manifests, aws.defaults)[0]


def read_problem(objects, pools):
    return read_scenario([Document(obj) for obj in objects], pools).problem


def plain_bound(problem):
    (source,) = problem.pools
    solver = highspy.Highs()
    solver.silent()
    counts = []
    for instance_type in narrowed(source.instance_types, source.pool.requirements):
        if prices := [offering.price_per_hour for offering in instance_type.offerings if offering.available]:
            counts.append((solver.addVariable(obj=min(prices)), instance_type.allocatable))
    for name, unit in ((CPU, 1000), (MEMORY, 2**30), (PODS, 1)):
        daemons, pods = (
            sum(1 if name == PODS else member.template.requests[name] for member in group)
            for group in (problem.daemon_sets, problem.pending)
        )
        solver.addConstr(
            sum(count * (max(0, room[name] - daemons) / unit) for count, room in counts) >= pods / unit
        )
    solver.run()
    return solver.getObjectiveValue()


def first_fit_cost(problem):
    def packer(queue, catalog, budget, _tick):
        return first_fit(Counter(queue), OfferChooser(catalog, budget))

    return cost_of(solve(problem, packer=packer))


def cost_of(plan):
    assert not plan.unschedulable, plan.unschedulable[0]
    return plan.price_per_hour


def median_and_worst(ratios):
    return f"{statistics.median(ratios):.3f} / {max(ratios):.3f}" if ratios else "-"


def figures(pools, sizes):
    for kind in ("services", "unique", "diverse"):
        for pods, seeds in sizes:
            to_bound, to_first_fit = [], []
            for seed in range(1, seeds + 1):
                problem = read_problem(workload(kind, pods, seed), pools)
                cost = cost_of(solve(problem))
                to_bound.append(cost / plain_bound(problem))
                if pods <= MOST_FOR_FIRST_FIT:
                    to_first_fit.append(cost / first_fit_cost(problem))
            name = f"{pods:,} {kind} pods, {seeds} seeds"
            value = f"bound {median_and_worst(to_bound)}, first fit {median_and_worst(to_first_fit)}"
            if kind != "diverse":
                most = 1.05 if pods < 1000 else 1.02
                yield Figure(name, value, f"at most {most} of the bound", max(to_bound) <= most)
            elif to_first_fit:
                yield Figure(name, value, "at most 1 of first fit", max(to_first_fit) <= 1)
            else:
                yield Figure(name, value)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--prices", default="", metavar="CSV", help="real on-demand prices; estimates without"
    )
    parser.add_argument("--small", action="store_true", help="few pods and seeds, for a smoke run")
    arguments = parser.parse_args()
    return report(figures(workload_pools(arguments.prices), SMALL_SIZES if arguments.small else SIZES))


if __name__ == "__main__":
    sys.exit(main())
