"""The deterministic simulation at length: 1,000,000 operations and at least 1,000 kills.

    python -m benchmarks.deterministic [--seeds N] [--first SEED] [--processes N]

Each seed is one episode of `tests/deterministic`: 1,000 operations against the provider and the sandbox, on
a fake clock, with the referee's checks after every step. The provider runs on one thread and its calls reach
the sandbox without botocore's signing and XML; the soak covers threads, gRPC and the wire. To replay a
violation, give its seed as `--first` with `--seeds 1`.

The exit status is 1 if a target is missed.
"""

import argparse
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import structlog

from benchmarks.figures import Figure, report
from tests.deterministic.episode import run_episode
from tests.deterministic.referee import Violation
from tests.support.environment import isolate

OPERATIONS = 1000


def episode(seed: int) -> Counter:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        return run_episode(seed, OPERATIONS)[0]
    except Violation as violation:
        print(violation, *violation.__notes__, file=sys.stderr, flush=True)
        return Counter(violations=1)


def figures(seeds: range, processes: int) -> Iterator[Figure]:
    with ProcessPoolExecutor(processes) as pool:
        total = sum(pool.map(episode, seeds), Counter())
    for name, least in (("operations", 1_000_000), ("kills", 1000)):
        yield Figure(name.capitalize(), f"{total[name]:,}", f"{least:,}", total[name] >= least)
    for name in ("failovers", "faults", "instances", "interruptions"):
        yield Figure(name.capitalize(), f"{total[name]:,}")
    yield Figure("Seeds with a violation", str(total["violations"]), "0", not total["violations"])
    yield Figure("CPU time", f"{os.times().children_user / 60:.0f} minutes")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()
    isolate()
    return report(figures(range(given.first, given.first + given.seeds), given.processes))


if __name__ == "__main__":
    sys.exit(main())
