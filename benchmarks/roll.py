"""Rolls a node group to a new image, against a real API server, scheduler and controller manager.

    python -m benchmarks.roll [--nodes 50] [--kills 3] [--patience SECONDS] [--keep DIR]

Each node holds three pods and has room for no fourth. They belong to Deployments of ten, each under a
disruption budget that lets two go. The pool's budget is 10%, and it does not consolidate. The roll is over
once no old Node is left, every pod is ready and no Node is cordoned. Tenon gets SIGKILL as equal shares of
the old Nodes have been cordoned, so each kill falls in a drain. No Cluster Autoscaler runs.
"""

import argparse
import math
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, report
from tests.support.cluster_watcher import Watcher, is_daemon, is_disrupted, is_ready
from tests.support.environment import isolate
from tests.support.live_cluster import LiveCluster, live_cluster, small_pool
from tests.support.manifests import class_manifest

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
PODS_PER_NODE, REPLICAS, MAY_GO, BUDGET_PERCENT = 3, 10, 2, 10
# For a launch that was under way as the roll ended to show up.
AFTERMATH_SECONDS = 15


def set_up(live: LiveCluster, nodes: int) -> tuple[set[str], dict[str, int]]:
    """Returns the Nodes, and each Deployment's minAvailable."""
    policy = {"consolidateAfter": "Never", "budgets": [{"nodes": f"{BUDGET_PERCENT}%"}]}
    live.start(small_pool(disruption=policy), class_manifest(), flags=["--disruption=act"])
    old, floors, pods = set(live.grow(nodes)), {}, nodes * PODS_PER_NODE
    live.daemon_set("logs")
    for first in range(0, pods, REPLICAS):
        name, replicas = f"service-{first // REPLICAS}", min(REPLICAS, pods - first)
        floors[name] = max(0, replicas - MAY_GO)
        live.deploy(name, replicas, min_available=floors[name], millicores=500, mebibytes=1024)
    return old, floors


def ready_pods(seen: Watcher) -> int:
    return sum(is_ready(pod) and not is_daemon(pod) for pod in seen.pods())


def roll(live: LiveCluster, seen: Watcher, old: set[str], kills: int, patience: float) -> tuple[bool, int]:
    """Returns whether the roll ended, and how often Tenon was killed."""
    deadline, killed = time.monotonic() + patience, 0
    live.change_image()
    while time.monotonic() < deadline:
        nodes = seen.nodes()
        is_calm = ready_pods(seen) == len(old) * PODS_PER_NODE and not any(map(is_disrupted, nodes.values()))
        if is_calm and old.isdisjoint(nodes):
            return True, killed
        if killed < kills and len(old.intersection(seen.disrupted)) >= len(old) * (killed + 1) / (kills + 1):
            live.restart()
            killed += 1
        assert live.tenon.process.poll() is None, f"Tenon ended: {live.tenon.log()[-600:]}"
        time.sleep(0.1)
    return False, killed


def leaked(live: LiveCluster, seen: Watcher) -> int:
    """Living instances that run no pod but daemons, or that no node group counts."""
    used = {pod["spec"].get("nodeName") for pod in seen.pods() if not is_daemon(pod)}
    members = {member.id for group in live.autoscaler.groups() for member in live.autoscaler.members(group)}
    return sum(name not in used or found.provider_id not in members for name, found in live.living().items())


def figures(live: LiveCluster, given: argparse.Namespace) -> Iterator[Figure]:
    old, floors = set_up(live, given.nodes)
    with live.watching() as seen:
        began = time.monotonic()
        is_over, killed = roll(live, seen, old, given.kills, given.patience)
        seconds = time.monotonic() - began
        time.sleep(AFTERMATH_SECONDS)
    pods, gone = given.nodes * PODS_PER_NODE, len(old - seen.nodes().keys())
    yield Figure("Nodes rolled", f"{gone} of {given.nodes} in {seconds:.0f} s", "all", is_over)
    yield Figure("Kills", str(killed), str(given.kills), killed == given.kills)
    broken = sum(seen.fewest_ready[name] < floor for name, floor in floors.items())
    yield Figure("Disruption budgets broken", f"{broken} of {len(floors)}", "0", not broken)
    # Of the nodes at the start: replacements must not widen the budget.
    budget, most = math.ceil(given.nodes * BUDGET_PERCENT / 100), seen.most_disrupted
    yield Figure("Most nodes disrupted at once", str(most), f"at most {budget}", most <= budget)
    states = Counter(instance.state for instance in live.instances() if instance.private_dns_name not in old)
    yield Figure("Instances launched", f"{states.total()}, of which {states['running']} still run")
    yield Figure("Instances leaked", str(leaks := leaked(live, seen)), "0", not leaks)
    yield Figure("Evictions", f"{seen.evictions.total()}, or {seen.evictions.total() / pods:.2f} per pod")
    lost = sum(seen.deletions[name] for name in floors)
    yield Figure("Pods that went without an eviction", str(lost), "0", not lost)
    yield Figure("Pods that were unschedulable for a time", str(len(seen.unschedulable)))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--kills", type=int, default=0, help="how often Tenon gets SIGKILL on the way")
    parser.add_argument("--patience", metavar="SECONDS", type=float, default=900, help="when to give up")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep Tenon's logs in DIR")
    given = parser.parse_args()
    if not 0 <= given.kills < given.nodes:
        parser.error("--kills must be at least 0, and less than --nodes")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        parser.error(f"not on PATH: {', '.join(missing)}")
    isolate()
    with live_cluster() as live:
        try:
            return report(figures(live, given))
        finally:
            if given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                (given.keep / "tenon.log").write_text("".join(live.clean()))


if __name__ == "__main__":
    sys.exit(main())
