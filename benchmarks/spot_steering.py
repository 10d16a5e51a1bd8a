"""Interruptions and cost of a spot fleet, with and without steering. This is a model, and no measure of EC2.

    python -m benchmarks.spot_steering [--prices CSV] [--seeds N]

A cluster keeps its nodes for two days on a simulated clock, and replaces some each hour as a roll would. Each
day the spot pools are drawn anew as hot or calm, with most of the hot ones in one zone. Hot pools lower their
zone's placement score. The sandbox's fleets take the cheapest pool, where EC2's would weigh capacity too.
"""

import argparse
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import structlog

from benchmarks.figures import Figure, report
from tenon.model import labels
from tenon.model.cluster import Cluster
from tenon.model.frozen import FrozenMap
from tenon.model.instances import Claim
from tenon.provider import Clients, Cloud, ProviderSettings, parse_prices
from tenon.provider.spot import scores
from tenon.sandbox import seed as sandbox
from tenon.sandbox.faults import ScarceSpot
from tenon.server.sandbox import open_sandbox
from tests.deterministic.direct import DirectSession
from tests.support.clock import FakeClock
from tests.support.cloud import region_of
from tests.support.manifests import class_manifest, make_manifests, pool_manifest, requirement

FAMILIES = ("m5", "m5a", "m5d", "m6a", "m6i", "m7a", "m7i")
TYPES = tuple(f"{family}.xlarge" for family in FAMILIES)
NODES, HOURS, STEPS_AN_HOUR, ROLLED_AN_HOUR = 40, 48, 2, 1
# An instance's chance of being reclaimed in an hour.
HOT, CALM = 0.05, 0.001
# The share of pools that are hot, in the day's bad zone and in the others.
HOT_IN_BAD_ZONE, HOT_ELSEWHERE = 0.8, 0.2


class Outcome(NamedTuple):
    interruptions: int
    dollars: float


def run(
    seed: int, prices: FrozenMap[str, float] | None, margin: float, has_scores: bool, zones: Sequence[str]
) -> Outcome:
    clock, weather, dice = FakeClock(), random.Random(seed), random.Random(-seed)
    aws, settings = (
        open_sandbox(prices, clock),
        ProviderSettings(prices, spot_margin=margin, settle_seconds=0),
    )
    cloud = Cloud(Clients(DirectSession(aws), clock), clock, settings, Cluster("sandbox", "", "", "", "", ""))
    cloud.catalog.region, cloud.catalog.zone_ids = region_of(FAMILIES), FrozenMap(sandbox.ZONE_IDS)
    cloud.catalog.refresh_hardware = lambda: None
    cloud.load()
    if not has_scores:
        aws.faults.deny(scores.ACTION)
    asked = [requirement(labels.INSTANCE_TYPE, *TYPES), requirement(labels.CAPACITY_TYPE, labels.SPOT)]
    asked.append(requirement(labels.ZONE, *zones))
    manifests = make_manifests(pool_manifest(requirements=asked), class_manifest())
    steer = next(task.run for task in cloud.periodic_tasks() if task.name == "spot-risks")
    interruptions, dollars, hot = 0, 0.0, set()
    for step in range(HOURS * STEPS_AN_HOUR):
        if step % (24 * STEPS_AN_HOUR) == 0:
            hot = draw_hot_pools(weather)
            aws.faults.clear("scarce-spot")
            for pool in sorted(hot):
                aws.faults.inject(ScarceSpot(*pool))
        if step % STEPS_AN_HOUR == 0:
            for oldest in cloud.instances()[:ROLLED_AN_HOUR]:
                cloud.delete(oldest.provider_id)
        if lacking := NODES - len(cloud.instances()):
            cloud.create(Claim(f"step-{step}", "default", count=lacking), manifests)
        clock.advance(3600 / STEPS_AN_HOUR)
        reclaimed = []
        for node in cloud.instances():
            dollars += cloud.catalog.on_demand_price(node.instance_type) * sandbox.SPOT_SHARE / STEPS_AN_HOUR
            if dice.random() < (HOT if (node.instance_type, node.zone) in hot else CALM) / STEPS_AN_HOUR:
                aws.interrupt("state-change", node.id, reason="Server.SpotInstanceTermination")
                # As its warning would, with or without steering.
                cloud.catalog.unavailable.mark(node.capacity_pool)
                reclaimed.append(node.id)
        interruptions += len(reclaimed)
        cloud.inventory.refresh_ids(reclaimed)
        steer()
    return Outcome(interruptions, dollars)


def draw_hot_pools(weather: random.Random) -> set[tuple[str, str]]:
    bad_zone = weather.choice(sandbox.ZONES)
    return {
        (name, zone)
        for name in TYPES
        for zone in sandbox.ZONES
        if weather.random() < (HOT_IN_BAD_ZONE if zone == bad_zone else HOT_ELSEWHERE)
    }


def figures(prices: FrozenMap[str, float] | None, seeds: int) -> Iterator[Figure]:
    base: list[Outcome] = []
    for name, margin, has_scores, zones in (
        ("three zones, no steering", 0, False, sandbox.ZONES),
        ("three zones, 10%, reclaims alone", 0.1, False, sandbox.ZONES),
        ("three zones, 10%, reclaims and scores", 0.1, True, sandbox.ZONES),
        ("one zone, no steering", 0, False, sandbox.ZONES[:1]),
        ("one zone, 10%", 0.1, True, sandbox.ZONES[:1]),
        ("one zone, 25%", 0.25, True, sandbox.ZONES[:1]),
    ):
        outcomes = [run(seed, prices, margin, has_scores, zones) for seed in range(1, seeds + 1)]
        base = base if margin else outcomes
        count, dollars = map(sum, zip(*outcomes, strict=True))
        base_count, base_dollars = map(sum, zip(*base, strict=True))
        worse = sum(
            own.interruptions > other.interruptions for own, other in zip(outcomes, base, strict=True)
        )
        value = f"{count / seeds:.1f} interruptions, ${dollars / seeds:.2f}"
        if margin:
            value += f" ({count / base_count - 1:+.0%}, {dollars / base_dollars - 1:+.1%}; "
            value += f"worse in {worse} of {seeds})"
            is_met = count < base_count and dollars <= base_dollars * (1 + margin)
            yield Figure(name, value, "fewer, within the margin", is_met)
        else:
            yield Figure(name, value)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prices", metavar="CSV", help="real on-demand prices")
    parser.add_argument("--seeds", type=int, default=10, choices=range(1, 101), metavar="N")
    given = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    prices = parse_prices(Path(given.prices).read_bytes(), given.prices) if given.prices else None
    return report(figures(prices, given.seeds))


if __name__ == "__main__":
    sys.exit(main())
