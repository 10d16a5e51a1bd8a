"""How closely Tenon's labels and allocatable agree with Karpenter's published instance table.

    python -m benchmarks.catalog_accuracy TABLE [--prices CSV] [--limit N] [--show FIELD]

TABLE has one JSON object a line, with `name`, `labels` and `allocatable`, as in the "Instance Types" page
of Karpenter's documentation. Each type that the sandbox's copy of DescribeInstanceTypes also has is
described for a plain AL2023 class. A field agrees if both sides have the same value, or neither has one.
A target is a share of the types compared. The fields whose target is below 100% are those where the two
snapshots of EC2 differ, or that Karpenter reads from tables of its own and Tenon derives from the API.

With --prices, it also gives the relative error of the price estimate. The estimate's coefficients were
fitted to us-east-1's prices, so against those the error is in-sample.

The exit status is 1 if a field's target is missed. With --limit, targets are shown but not held.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.figures import Figure, report
from tenon.model import labels
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import plain_class
from tenon.model.quantity import MEMORY, PODS, Resources
from tenon.provider.catalog.describe import Sizing, describe
from tenon.provider.catalog.estimate import estimate_price
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.price_file import parse_prices
from tenon.sandbox.ec2.hardware import instance_types

# Out of 909 types. Every other field must agree on all.
_TARGETS = {
    PODS: 907,
    MEMORY: 907,
    labels.CPU_CLOCK: 865,
    labels.NETWORK_BANDWIDTH: 840,
    "nvidia.com/gpu": 908,
    "vpc.amazonaws.com/pod-eni": 860,
}
_UNPUBLISHED = {labels.REGION, labels.TENANCY, *labels.CAPABILITIES} - {labels.FLEX}


class Mismatch(NamedTuple):
    instance_type: str
    ours: object
    published: object


def compare(pairs: list[tuple[InstanceType, dict]]) -> dict[str, list[Mismatch]]:
    """Every field that either side has, with the types on which they differ."""
    mismatches = defaultdict(list)
    for described, row in pairs:
        ours = {**described.labels, **described.allocatable.without_zeros()}
        published = {**row["labels"], **Resources.parse(row["allocatable"])}
        for field in (ours.keys() | published.keys()) - _UNPUBLISHED:
            found = mismatches[field]
            if ours.get(field) != published.get(field):
                found.append(Mismatch(described.name, ours.get(field), published.get(field)))
    return dict(sorted(mismatches.items()))


def field_figures(mismatches: dict[str, list[Mismatch]], compared: int) -> Iterator[Figure]:
    for field, found in mismatches.items():
        exact, target = compared - len(found), _TARGETS.get(field, 909) * compared // 909
        yield Figure(field, f"{exact} exact", f"at least {target}", exact >= target)
    of_labels = [len(found) for field, found in mismatches.items() if field in labels.WELL_KNOWN]
    yield Figure("labels that agree on every type", f"{of_labels.count(0)} of {len(of_labels)}")
    yield Figure("label values that agree", f"{1 - sum(of_labels) / (len(of_labels) * compared):.2%}")


def price_figures(catalog: dict[str, Hardware], path: Path) -> Iterator[Figure]:
    prices = parse_prices(path.read_bytes(), str(path))
    errors = [
        abs(estimate_price(catalog[name]) / prices[name] - 1) for name in prices.keys() & catalog.keys()
    ]
    typical, p90 = median(errors), quantiles(errors, n=10)[-1]
    name = f"price error over {len(errors)} types"
    yield Figure(f"{name}, median", f"{typical:.1%}", "at most 5%", typical <= 0.05)
    yield Figure(f"{name}, p90", f"{p90:.1%}", "at most 20%", p90 <= 0.20)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--prices", type=Path, metavar="CSV", help="real on-demand prices")
    parser.add_argument("--limit", type=int, metavar="N", help="read only the table's first N types")
    parser.add_argument("--show", metavar="FIELD", help="list the types that differ in this field")
    options = parser.parse_args()
    for path in filter(None, (options.table, options.prices)):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    catalog = {
        hardware.name: hardware for hardware in map(Hardware.from_api, instance_types().values()) if hardware
    }
    rows = [json.loads(line) for line in options.table.read_text().splitlines()[: options.limit] if line]
    pairs = [
        (describe(catalog[row["name"]], plain_class(), Sizing("us-east-1")), row)
        for row in rows
        if row["name"] in catalog
    ]
    if not pairs:
        parser.error("the sandbox has none of these types")
    print(f"{len(pairs)} of the table's {len(rows)} types compared")
    mismatches = compare(pairs)
    status = report(field_figures(mismatches, len(pairs)))
    for mismatch in mismatches.get(options.show, ()):
        print(f"{mismatch.instance_type}: {mismatch.ours}, published {mismatch.published}")
    if options.prices:
        report(price_figures(catalog, options.prices))
    return 0 if options.limit else status


if __name__ == "__main__":
    sys.exit(main())
