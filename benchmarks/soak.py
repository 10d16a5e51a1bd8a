"""Creates, Deletes and interruptions under faults, while the server is killed again and again.

    python -m benchmarks.soak                                # needs etcd and kube-apiserver on PATH
    python -m benchmarks.soak --operations 400 --kills 2     # a smoke run, too short to judge memory

The sandbox runs in its own process. It throttles calls, loses replies, repeats messages, has no spot in
some families, and hides what is new for longer than a restart takes. Callers keep about 200 instances
alive, retry on UNAVAILABLE, and delete an instance once they hear of its interruption.

The server gets SIGKILL at even steps over the first 35% of the operations. At 40%, a leader that holds a
real Lease is killed too, and its standby serves all the rest, so that one process lives long enough to
show a leak. Once all has settled, what the callers were told is held against the sandbox's own instances.

The sandbox lists a terminated instance for an hour, as EC2 does, and Tenon keeps its record for as long. The
run is shorter than that, so those records count in the memory's growth.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import Figure, report
from benchmarks.soak_load import FAMILIES, SoakClient
from benchmarks.soak_verdict import faults, memory_growth
from tenon.sandbox import seed
from tests.support.control_plane import control_plane
from tests.support.environment import isolate
from tests.support.manifests import as_text, class_manifest, pool_manifest, requirement
from tests.support.sandbox_process import sandbox_process
from tests.support.server import server_process

CALLERS = 32
LAG_SECONDS, SETTLE_SECONDS = 5, 10
KILLS_UNTIL, FAILOVER_AT = 0.35, 0.4
# Two listings, and time for a killed server's messages to show again.
CALM_SECONDS = 100
MOST_BYTES_AN_OPERATION = 1024
LEAST_OPERATIONS_FOR_MEMORY = 5000


class Servers:
    def __init__(self, stack, aws, load, manifests):
        self._stack, self._aws, self._load, self._started = stack, aws, load, []
        self._arguments = ["-f", manifests, "--interruption-queue", seed.QUEUE, "--no-warm-worker"]
        self._arguments += ["--settle-seconds", SETTLE_SECONDS]

    def start(self, *arguments):
        starting = server_process(*self._arguments, *arguments, environment=self._aws.environment)
        self._started.append(self._stack.enter_context(starting))
        return self._started[-1]

    def serve_from(self, server):
        self.current, self._load.provider = server, server.provider

    def kill(self):
        self.current.process.kill()
        self.current.process.wait()

    def run_until(self, operations):
        """Yield the operations begun and the server's resident bytes, as they go."""
        while self._load.begun < operations:
            if self.current.process.poll() is not None:
                sys.exit(f"the server exited by itself:\n{self.current.log()[-2000:]}")
            pages = int(Path(f"/proc/{self.current.process.pid}/statm").read_text().split()[1])
            yield self._load.begun, pages * os.sysconf("SC_PAGE_SIZE")
            time.sleep(0.05)

    def tracebacks(self):
        return [line for server in self._started for line in server.log().splitlines() if "Traceback" in line]


def progress(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr)


def break_things(aws):
    aws.faults.throttle(share=0.05)
    aws.faults.lose_replies(share=0.02)
    aws.faults.lose_replies("ec2:CreateFleet", share=0.05)
    aws.faults.duplicate_messages(0.05)
    aws.faults.lag_reads(LAG_SECONDS)
    for family in FAMILIES[::5]:
        for size in ("large", "xlarge"):
            aws.faults.no_capacity(f"{family}.{size}", capacity_type="spot")


def disrupt(servers, kubeconfig, operations, kills):
    """Return the memory samples of the last process."""
    leased = ["--kubeconfig", kubeconfig, "--lease", "default/soak"]
    for kill in range(1, kills + 1):
        list(servers.run_until(operations * KILLS_UNTIL * kill / kills))
        servers.kill()
        servers.serve_from(servers.start(*(leased if kill == kills else ())))
        progress(f"restarted after kill {kill} of {kills}")
    standby = servers.start(*leased)
    list(servers.run_until(operations * FAILOVER_AT))
    servers.kill()
    servers.serve_from(standby)
    progress("killed the leader")
    return list(servers.run_until(operations))


def settle(aws, load):
    """The faults stay on. Return as soon as nothing is amiss, or with what still is."""
    deadline = time.monotonic() + CALM_SECONDS
    time.sleep(LAG_SECONDS)
    while True:
        found = faults(load.history, aws.instances(), load.listed())
        found["messages left on the queue"] = range(sum(aws.queue_depth()))
        if not any(found.values()) or time.monotonic() > deadline:
            return found
        time.sleep(5)


def soak(operations, kills, seed_number):
    with ExitStack() as stack:
        manifests = Path(stack.enter_context(tempfile.TemporaryDirectory()), "pools.yaml")
        either = requirement("karpenter.sh/capacity-type", "spot", "on-demand")
        manifests.write_text(as_text(pool_manifest(requirements=[either]), class_manifest()))
        cluster, aws = stack.enter_context(control_plane()), stack.enter_context(sandbox_process())
        load = SoakClient(aws, operations)
        servers = Servers(stack, aws, load, manifests)
        servers.serve_from(servers.start())
        break_things(aws)
        callers = [
            threading.Thread(target=load.work, args=[f"{seed_number}/{n}"], daemon=True)
            for n in range(CALLERS)
        ]
        threads = [*callers, threading.Thread(target=load.listen, daemon=True)]
        for thread in threads:
            thread.start()
        try:
            samples = disrupt(servers, cluster.kubeconfig, operations, kills)
            for caller in callers:
                caller.join()
            found = settle(aws, load)
        finally:
            load.stopping.set()
        for thread in threads:
            thread.join()
        return load, found | {"tracebacks in the server's log": servers.tracebacks()}, samples


def figures(history, found, samples, operations):
    yield Figure("instances launched", f"{sum(map(len, history.launched.values())):,}")
    for what, offenders in found.items():
        examples = " ".join(map(str, list(offenders)[:3]))
        yield Figure(what, f"{len(offenders)}  {examples}", "0", not offenders)
    yield Figure("interruptions that nobody sent", str(len(history.heard - history.sent)))
    if operations >= LEAST_OPERATIONS_FOR_MEMORY:
        early, late, rate = memory_growth(samples)
        value = f"{rate:.0f}, from {early / 2**20:.1f} MiB to {late / 2**20:.1f} MiB"
        most = MOST_BYTES_AN_OPERATION
        yield Figure("memory growth, bytes an operation", value, f"at most {most}", rate <= most)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--operations", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.kills < 1 or given.operations < 100 * given.kills:
        parser.error("give at least one kill, and 100 operations for each")
    isolate()
    began = time.monotonic()
    load, found, samples = soak(given.operations, given.kills, given.seed)
    mix = ", ".join(f"{count:,} {kind}s" for kind, count in sorted(load.counts.items()))
    print(f"{mix}; {given.kills} kills and one failover, in {time.monotonic() - began:.0f} s")
    return report(figures(load.history, found, samples, given.operations))


if __name__ == "__main__":
    sys.exit(main())
