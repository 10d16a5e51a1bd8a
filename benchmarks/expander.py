"""One call of Cluster Autoscaler's expander, over TLS on loopback, to a Tenon in a process of its own.

    python -m benchmarks.expander [--pods N] [--options N] [--pod-bytes N]

Every option holds all the pods that its group can run, and no two pods are of one size. The time is the
median of three calls, from the first byte sent to the answer. The exit status is 1 if it misses its target.
"""

import argparse
import math
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, report
from tenon.model.quantity import CPU, MEMORY, MI
from tests.server.autoscaler.client import Client, amounts
from tests.server.autoscaler.expanding import NEW, OLD, best_options, pod, request
from tests.server.autoscaler.pools import wide_pool
from tests.support.environment import isolate
from tests.support.manifests import as_text
from tests.support.programs import free_port
from tests.support.server import server_process

MOST_SECONDS = 2


def options_for(
    client: Client, count: int, pods: int, pod_bytes: int
) -> Iterator[tuple[str, int, list[bytes]]]:
    rng = random.Random(1)
    sizes = [(rng.randint(50, 1800), rng.randint(64, 4000)) for _ in range(pods)]
    encoded = [
        pod(f"pod-{n}", {CPU: f"{cpu}m", MEMORY: f"{mib}Mi"}, annotations={"rest": "x" * pod_bytes})
        for n, (cpu, mib) in enumerate(sizes)
    ]
    for group in list(client.groups("default_spot_"))[:count]:
        room = amounts(client.template(group).status.allocatable)
        held = [n for n, (cpu, mib) in enumerate(sizes) if room.holds({CPU: cpu, MEMORY: mib * MI})]
        cpu, mib = (sum(sizes[n][part] for n in held) for part in (0, 1))
        yield group, math.ceil(max(cpu / room[CPU], mib * MI / room[MEMORY])), [encoded[n] for n in held]


def figures(folder: Path, count: int, pods: int, pod_bytes: int) -> Iterator[Figure]:
    (folder / "pools.yaml").write_text(as_text(wide_pool()))
    address, certificate = f"127.0.0.1:{free_port()}", folder / "tls.crt"
    flags = ["--sandbox", f"--expander-listen={address}", f"--expander-cert={certificate}"]
    with server_process(*flags, "-f", folder / "pools.yaml") as server:
        options = list(options_for(Client(server.channel), count, pods, pod_bytes))
        channel, call = best_options(address, certificate)
        with channel:
            for name, generation in (("old", OLD), ("new", NEW)):
                given, times = request(options, generation), []
                for _ in range(3):
                    began = time.perf_counter()
                    call(given)
                    times.append(time.perf_counter() - began)
                title = f"{pods:,} pods, {len(options)} options, {name} fields"
                value = f"{median(times):.2f} s for {len(given) >> 20} MiB"
                yield Figure(title, value, f"{MOST_SECONDS} s", median(times) < MOST_SECONDS)
        if (status := Path(f"/proc/{server.process.pid}/status")).exists():
            peak = int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
            yield Figure("The server's peak memory", f"{peak >> 10} MiB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("--options", type=int, default=100)
    parser.add_argument("--pod-bytes", type=int, default=3000, help="beside a pod's name and requests")
    given = parser.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        return report(figures(Path(folder), given.options, given.pods, given.pod_bytes))


if __name__ == "__main__":
    sys.exit(main())
