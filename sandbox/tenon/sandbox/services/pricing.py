"""The Pricing API, for the on-demand prices that the sandbox was given."""

from collections.abc import Mapping
from functools import cached_property

import orjson

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware
from tenon.sandbox.service import Record, action, page_size, paged, stable_id

_COMMON = {
    "servicecode": "AmazonEC2",
    "licenseModel": "No License required",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
# The given amounts stand for yuan if a filter names this Chinese region.
_CURRENCIES = {seed.REGION: "USD", "cn-north-1": "CNY"}
_VIRTUAL = {"tenancy": "Shared", "productFamily": "Compute Instance"}
_METAL = {"tenancy": "Dedicated", "productFamily": "Compute Instance (bare metal)"}


class Pricing:
    def __init__(self, prices: Mapping[str, float]) -> None:
        self._prices = prices
        # By operating system and tenancy, as the API spells them. Only tests have any.
        self.other_prices: dict[tuple[str, str], Mapping[str, float]] = {}

    @action
    def get_products(self, params: Record) -> Record:
        terms = {("servicecode", params["ServiceCode"].lower())}
        terms |= {(term["Field"].lower(), term["Value"].lower()) for term in params.get("Filters", ())}
        if all(name != "regioncode" for name, _ in terms):
            terms.add(("regioncode", seed.REGION))
        found = [attributes for attributes, searchable in self._products if terms <= searchable]
        size = page_size(params, 100, smallest=1)
        return {"FormatVersion": "aws_v1"} | paged("PriceList", found, params, size, self._price_list_item)

    @cached_property
    def _products(self) -> list[tuple[dict[str, str], set[tuple[str, str]]]]:
        """Each product's attributes, with a lower-case copy for filters to match."""
        types = hardware.instance_types()
        products = [
            {"instanceType": name, "regionCode": region, **_COMMON}
            | (_METAL if types[name]["BareMetal"] else _VIRTUAL | {"tenancy": tenancy})
            | {"operatingSystem": system, "price": f"{price:.10f}"}
            for region in _CURRENCIES
            for (system, tenancy), prices in ({("Linux", "Shared"): self._prices} | self.other_prices).items()
            for name, price in prices.items()
            if name in types
        ]
        return [
            (product, {(key.lower(), value.lower()) for key, value in product.items()})
            for product in products
        ]

    def _price_list_item(self, attributes: Mapping[str, str]) -> str:
        name = attributes["instanceType"]
        sku = stable_id("sku", name).upper()
        rest = dict(attributes)
        family = rest.pop("productFamily")
        currency = _CURRENCIES[attributes["regionCode"]]
        dimension = {"unit": "Hrs", "pricePerUnit": {currency: rest.pop("price")}}
        item = {
            "serviceCode": "AmazonEC2",
            "product": {"sku": sku, "productFamily": family, "attributes": rest},
            "terms": {"OnDemand": {f"{sku}.TERM": {"priceDimensions": {f"{sku}.TERM.RATE": dimension}}}},
        }
        return orjson.dumps(item).decode()
