"""Runs the benchmarks one after another, each in a process of its own.

    python -m benchmarks [--prices CSV] [--peer BINARY] [--table JSONL] [--long]

The exit status is 1 if any of them misses a target.
"""

import argparse
import re
import shutil
import subprocess
import sys


def run(name: str, *arguments: str) -> tuple[bool, str]:
    print(f"\n== {name}", flush=True)
    command, lines = [sys.executable, "-u", "-m", f"benchmarks.{name}", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode == 0, "".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--prices", metavar="CSV", help="real on-demand prices, for which the targets are set"
    )
    parser.add_argument("--peer", metavar="BINARY", help="the test binary of Karpenter's scheduling package")
    parser.add_argument("--table", metavar="JSONL", help="Karpenter's published instance table")
    parser.add_argument(
        "--long", action="store_true", help="also the slow ones, such as the bill and the soak"
    )
    given = parser.parse_args()
    prices = ["--prices", given.prices] if given.prices else []
    has_cluster = all(map(shutil.which, ("etcd", "kube-apiserver")))

    results = {"plan_speed": run("plan_speed", *([given.peer] if given.peer else []), *prices)}
    peer = re.search(r"20,000 diverse.*Karpenter's ([0-9,]+)", results["plan_speed"][1])
    rest = {
        "simulate_end_to_end": [*prices, *(["--peer-rate", peer[1].replace(",", "")] if peer else [])],
        "plan_cost": prices,
        "plan_shapes": prices,
        **({"plan_realised": prices} if has_cluster else {}),
        "savings": prices,
        **({"roll": ["--kills", "3"]} if has_cluster else {}),
        **({"bill": prices} if given.long and prices and shutil.which("cluster-autoscaler") else {}),
        **({"under_karpenter": []} if given.long and has_cluster and shutil.which("tenon-karpenter") else {}),
        "provider": [],
        "interruptions": [] if has_cluster else ["--nodes", "0"],
        "spot_steering": prices,
        "autoscaler_loop": [],
        "expander": [],
        "load": [] if has_cluster else ["--no-kubernetes"],
        **({"catalog_accuracy": [given.table, *prices]} if given.table else {}),
        **({"soak": [], "deterministic": [], "plan_oracle": []} if given.long else {}),
    }
    results |= {name: run(name, *arguments) for name, arguments in rest.items()}
    failed = [name for name, (passed, _) in results.items() if not passed]
    print(f"\nMissed or failed: {', '.join(failed)}" if failed else "\nEvery target is met.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
