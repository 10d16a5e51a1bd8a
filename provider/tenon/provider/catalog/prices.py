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
# AWS prices its Chinese regions in yuan. Tenon's prices are all in dollars, so that any two compare.
YUAN_PER_DOLLAR = 7.0


class Price(NamedTuple):
    per_hour: float
    is_estimate: bool


@dataclass(frozen=True, eq=False)
class Prices:
    """A source that answered is complete: what it leaves out is not for sale, and is not estimated."""

    on_demand: Mapping[str, float] = field(default_factory=dict)
    spot: Mapping[tuple[str, str], float] = field(default_factory=dict)
    # A price that is converted at a fixed rate is an estimate.
    on_demand_is_converted: bool = False
    spot_is_converted: bool = False
    overrides: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def before_reading(
        cls, region: str, given: Mapping[str, float] | None, overrides: Mapping[str, float]
    ) -> "Prices":
        """`given` are the user's own on-demand prices."""
        in_yuan = _is_priced_in_yuan(region)
        return cls(given or {}, {}, in_yuan and given is None, in_yuan, overrides)

    def on_demand_price(self, hardware: Hardware) -> Price | None:
        listed, own = self._list_price(hardware), self.overrides.get(hardware.name)
        return Price(own, is_estimate=False) if listed and own else listed

    def _list_price(self, hardware: Hardware) -> Price | None:
        if not self.on_demand:
            return Price(round(estimate_price(hardware), 6), is_estimate=True)
        price = self.on_demand.get(hardware.name)
        return Price(price, is_estimate=self.on_demand_is_converted) if price else None

    def spot_price(self, hardware: Hardware, zone: str) -> Price | None:
        if not self.spot and (listed := self._list_price(hardware)):
            return Price(round(listed.per_hour * ESTIMATED_SPOT_SHARE, 6), is_estimate=True)
        price = self.spot.get((hardware.name, zone))
        return Price(price, is_estimate=self.spot_is_converted) if price else None


def _is_priced_in_yuan(region: str) -> bool:
    return region.startswith("cn-")


def _in_dollars(amount: str, region: str) -> float:
    return round(float(amount) / YUAN_PER_DOLLAR, 6) if _is_priced_in_yuan(region) else float(amount)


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
        if (price := _hourly_price(product, clients.region))
    }


def _products(clients: Clients, terms: dict[str, str]) -> Iterator[Any]:
    with calling("pricing:GetProducts"):
        pages = clients.pricing.get_paginator("get_products").paginate(
            ServiceCode="AmazonEC2",
            Filters=[{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in terms.items()],
        )
        for page in pages:
            yield from map(orjson.loads, page["PriceList"])


def _hourly_price(product: Any, region: str) -> float:
    terms = product.get("terms", {}).get("OnDemand", {}).values()
    dimensions = [dimension for term in terms for dimension in term["priceDimensions"].values()]
    currency = "CNY" if _is_priced_in_yuan(region) else "USD"
    amounts = (dimension["pricePerUnit"].get(currency, "0") for dimension in dimensions)
    return max((_in_dollars(amount, region) for amount in amounts), default=0)


def read_spot(clients: Clients, now: datetime) -> dict[tuple[str, str], float]:
    with calling("ec2:DescribeSpotPriceHistory"):
        pages = clients.ec2.get_paginator("describe_spot_price_history").paginate(
            StartTime=now, ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]
        )
        history = [
            (raw["Timestamp"], str(raw["InstanceType"]), raw["AvailabilityZone"], raw["SpotPrice"])
            for page in pages
            for raw in page["SpotPriceHistory"]
        ]
    return {(name, zone): _in_dollars(price, clients.region) for _, name, zone, price in sorted(history)}
