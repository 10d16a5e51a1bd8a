"""What a cluster pays under the chart's defaults, a real autoscaler, and a kube-scheduler that places freely.

    python -m benchmarks.bill --prices CSV [--pods 300,1000] [--seeds 1..5] [--jobs N] [--keep DIR] [MODE]

Creates the `services` workload all at once, and waits until every pod runs and no Node has come or gone for
75 s, or for 420 s at most. The bill is the Nodes' on-demand price over the lower bound of `tenon simulate`.
Then it halves every Deployment and does the same. The pool's `consolidateAfter` is 20 s and its budget 100%,
so that a run takes minutes. The target for evictions is on the sum of the two phases' evictions per pod.

Needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubectl and helm, and for the MODE
cluster-autoscaler or karpenter, cluster-autoscaler or tenon-karpenter.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.bill_chart import Installation, apply
from benchmarks.figures import Figure, report
from benchmarks.workloads import Obj, workload
from tenon.model import labels
from tenon.provider.catalog.price_file import parse_prices
from tests.support.cluster_watcher import Watcher, is_daemon, watching
from tests.support.control_plane import ControlPlane, control_plane
from tests.support.environment import isolate
from tests.support.server import tenon

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "helm")
# The program of each mode.
AUTOSCALERS = {"cluster-autoscaler": "cluster-autoscaler", "karpenter": "tenon-karpenter"}
QUIET_SECONDS, PATIENCE_SECONDS, LOOK_SECONDS = 75, 420, 4
POLICY = {
    "consolidationPolicy": "WhenEmptyOrUnderutilized",
    "consolidateAfter": "20s",
    "budgets": [{"nodes": "100%"}],
}
MOST_AT_FIRST, MOST_SETTLED, MOST_HALVED, MOST_EVICTIONS = 1.20, 1.12, 1.15, 2


class Phase(NamedTuple):
    # The bill over the bound, when all pods first run and at the end.
    at_first: float
    settled: float
    nodes: int
    seconds_to_run: float
    is_quiet: bool
    evictions_per_pod: float


def bound(objects: list[Obj], prices: Path) -> float:
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    done = tenon("simulate", "--sandbox", "-o", "json", "--prices", prices, "-f", "-", input=text)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["lowerBoundPerHour"]


def running(seen: Watcher) -> int:
    return sum(pod["status"]["phase"] == "Running" and not is_daemon(pod) for pod in seen.pods())


def settle(cluster: ControlPlane, installation: Installation, objects: list[Obj], prices: Path) -> Phase:
    price = parse_prices(prices.read_bytes(), str(prices))
    wanted = sum(item["spec"]["replicas"] for item in objects if item["kind"] == "Deployment")

    def bill() -> float:
        return sum(price[node["metadata"]["labels"][labels.INSTANCE_TYPE]] for node in seen.nodes().values())

    with watching(cluster) as seen:
        apply(cluster, *(item for item in objects if item["apiVersion"] == "apps/v1"))
        began = changed = time.monotonic()
        nodes, first = set(), None
        while (now := time.monotonic()) < min(began + PATIENCE_SECONDS, changed + QUIET_SECONDS):
            installation.check()
            present, is_complete = set(seen.nodes()), running(seen) == wanted
            if present != nodes or not is_complete:
                nodes, changed = present, now
            if is_complete and not first:
                first = now - began, bill()
            time.sleep(LOOK_SECONDS)
    assert first and running(seen) == wanted, f"only {running(seen)} of {wanted} pods run"
    least, (seconds, first_bill) = bound(objects, prices), first
    is_quiet, evictions = now >= changed + QUIET_SECONDS, seen.evictions.total() / wanted
    return Phase(first_bill / least, bill() / least, len(nodes), seconds, is_quiet, evictions)


def keep_logs(home: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for log in home.glob("*.log"):
        shutil.copy(log, folder)


def phases(given: argparse.Namespace, pods: int, seed: int) -> Iterator[Phase]:
    objects = workload("services", pods, seed)
    node_class, pool = objects[:2]
    pool["spec"]["disruption"] = POLICY
    with ExitStack() as stack:
        cluster = stack.enter_context(control_plane(scheduler=True, controllers=True))
        if given.keep:
            print(f"{pods} pods, seed {seed}: running in {cluster.home}", file=sys.stderr)
            stack.callback(keep_logs, cluster.home, given.keep / f"{pods}-{seed}")
        installation = Installation(stack, cluster, given.mode, [node_class, pool])
        installation.start(given.prices, given.tenon_flag)
        yield settle(cluster, installation, objects, given.prices)
        for item in objects:
            if item["kind"] == "Deployment":
                item["spec"]["replicas"] = (item["spec"]["replicas"] + 1) // 2
        yield settle(cluster, installation, objects, given.prices)


def figures(name: str, grown: Phase, halved: Phase) -> list[Figure]:
    def ratio(what: str, value: float, note: str, most: float) -> Figure:
        return Figure(f"{name}: {what}", f"{value:.3f} of the bound, {note}", f"{most:.2f}", value <= most)

    rates = grown.evictions_per_pod, halved.evictions_per_pod
    evictions = f"{sum(rates):.2f}: {rates[0]:.2f} grown, {rates[1]:.2f} halved"
    quiet = ", ".join("quiet" if phase.is_quiet else "changing" for phase in (grown, halved))
    return [
        ratio("at first", grown.at_first, f"after {grown.seconds_to_run:.0f} s", MOST_AT_FIRST),
        ratio("settled", grown.settled, f"{grown.nodes} nodes", MOST_SETTLED),
        ratio("halved", halved.settled, f"{halved.nodes} nodes", MOST_HALVED),
        Figure(f"{name}: nodes", quiet, "quiet in both phases", grown.is_quiet and halved.is_quiet),
        Figure(f"{name}: evictions per pod", evictions, str(MOST_EVICTIONS), sum(rates) <= MOST_EVICTIONS),
    ]


def measure(given: argparse.Namespace, pods: int, seed: int) -> list[Figure]:
    """A run that fails is a missed target, and the others go on."""
    name, done = f"{pods:,} pods, seed {seed}", []
    try:
        for phase in phases(given, pods, seed):
            done.append(phase)
    except AssertionError as error:
        return [Figure(name, "; ".join([*map(str, done), str(error)]), "a whole run", False)]
    return figures(name, *done)


def numbers(text: str) -> list[int]:
    """From a list such as `1..3,7`."""
    spans = [span.split("..") for span in text.split(",")]
    found = [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]
    if not found or min(found) < 1:
        raise ValueError(text)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", nargs="?", choices=list(AUTOSCALERS), default="cluster-autoscaler")
    parser.add_argument("--prices", metavar="CSV", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--pods", type=numbers, default="300,1000")
    parser.add_argument("--seeds", type=numbers, default="1..5")
    parser.add_argument("--jobs", metavar="N", type=int, default=1, help="runs side by side")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep each run's logs in DIR/PODS-SEED")
    parser.add_argument(
        "--tenon-flag", metavar="FLAG", action="append", default=[], help="added to the chart's; repeatable"
    )
    given = parser.parse_args()
    if not given.prices.is_file():
        parser.error(f"no such file: {given.prices}")
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    if missing := [program for program in (*PROGRAMS, AUTOSCALERS[given.mode]) if not shutil.which(program)]:
        parser.error(f"not on PATH: {', '.join(missing)}")
    isolate()
    with ThreadPoolExecutor(given.jobs) as jobs:
        runs = jobs.map(lambda run: measure(given, *run), product(given.pods, given.seeds))
        return report(figure for run in runs for figure in run)


if __name__ == "__main__":
    sys.exit(main())
