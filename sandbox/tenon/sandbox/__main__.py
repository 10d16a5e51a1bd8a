"""Serves a sandbox on loopback and prints its URL, for use as AWS_ENDPOINT_URL."""

import argparse
import csv
import math
import sys
from pathlib import Path

import structlog

from tenon.sandbox.aws import Sandbox
from tenon.sandbox.remote.process import serve

_TYPE, _PRICE = "instance_type", "on_demand_usd_per_hour"


def _prices(path: str) -> dict[str, float]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            prices = {row[_TYPE]: float(row[_PRICE]) for row in csv.DictReader(file)}
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{path}: {error.strerror}") from error
    except (csv.Error, KeyError, TypeError, ValueError):
        prices = {}
    if not prices or not all(0 < price < math.inf for price in prices.values()):
        raise argparse.ArgumentTypeError(f"{path}: needs a header of {_TYPE},{_PRICE} and prices above zero")
    return prices


def main() -> None:
    parser = argparse.ArgumentParser("python -m sandbox", description=__doc__)
    parser.add_argument(
        "--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="port 0 takes a free one"
    )
    parser.add_argument("--prices", type=_prices, metavar="CSV", help="what Pricing and spot history answer")
    parser.add_argument("--register-nodes", action="store_true", help="make a Node for each instance")
    parser.add_argument("--kubeconfig", type=Path, metavar="PATH", help="the cluster for those, on loopback")
    options = parser.parse_args()
    if options.register_nodes != bool(options.kubeconfig):
        parser.error("--register-nodes and --kubeconfig need each other")
    structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    try:
        serve(Sandbox(options.prices), options.listen, options.kubeconfig)
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
