"""Prices: from the user's file, else from AWS, else estimated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.catalog.estimate import estimate_price
from tenon.provider.catalog.hardware import Hardware

# A usual spot discount, used only where AWS gives no spot prices at all.
ESTIMATED_SPOT_SHARE = 0.35


class Price(NamedTuple):
    per_hour: float
    is_estimate: bool


@dataclass(frozen=True, eq=False)
class Prices:
    """A source that answered is complete: what it leaves out is not for sale, and is not estimated."""

    on_demand: Mapping[str, float] = field(default_factory=dict)
    spot: Mapping[tuple[str, str], float] = field(default_factory=dict)

    def on_demand_price(self, hardware: Hardware) -> Price | None:
        if not self.on_demand:
            return Price(round(estimate_price(hardware), 6), is_estimate=True)
        price = self.on_demand.get(hardware.name)
        return Price(price, is_estimate=False) if price else None

    def spot_price(self, instance_type: str, zone: str, on_demand: Price) -> Price | None:
        if not self.spot:
            return Price(round(on_demand.per_hour * ESTIMATED_SPOT_SHARE, 6), is_estimate=True)
        price = self.spot.get((instance_type, zone))
        return Price(price, is_estimate=False) if price else None


def read_on_demand(clients: Clients) -> dict[str, float]:
    common = {
        "regionCode": clients.region,
        "serviceCode": "AmazonEC2",
        "operatingSystem": "Linux",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    }
    # AWS lists bare metal under dedicated tenancy only.
    virtual = {"tenancy": "Shared", "productFamily": "Compute Instance"}
    metal = {"tenancy": "Dedicated", "productFamily": "Compute Instance (bare metal)"}
    return {
        product["product"]["attributes"]["instanceType"]: price
        for kind in (metal, virtual)
        for product in _products(clients, common | kind)
        if (price := _dollars(product))
    }


def _products(clients: Clients, terms: dict[str, str]) -> Iterator[Any]:
    with calling("pricing:GetProducts"):
        pages = clients.pricing.get_paginator("get_products").paginate(
            ServiceCode="AmazonEC2",
            Filters=[{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in terms.items()],
        )
        for page in pages:
            yield from map(orjson.loads, page["PriceList"])


def _dollars(product: Any) -> float:
    terms = product.get("terms", {}).get("OnDemand", {}).values()
    dimensions = [dimension for term in terms for dimension in term["priceDimensions"].values()]
    return max((float(dimension["pricePerUnit"].get("USD", 0)) for dimension in dimensions), default=0)


def read_spot(clients: Clients, now: datetime) -> dict[tuple[str, str], float]:
    with calling("ec2:DescribeSpotPriceHistory"):
        pages = clients.ec2.get_paginator("describe_spot_price_history").paginate(
            StartTime=now, ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]
        )
        history = [
            (raw["Timestamp"], str(raw["InstanceType"]), raw["AvailabilityZone"], float(raw["SpotPrice"]))
            for page in pages
            for raw in page["SpotPriceHistory"]
        ]
    return {(name, zone): price for _, name, zone, price in sorted(history)}
