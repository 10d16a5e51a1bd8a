"""The region's zones, instance types, offerings and spot prices."""

from collections.abc import Mapping
from functools import lru_cache

import orjson

from tenon.sandbox import seed
from tenon.sandbox.ec2 import hardware
from tenon.sandbox.ec2.filters import Fields, matcher, pick
from tenon.sandbox.geography import Geography
from tenon.sandbox.service import AwsError, Record, TimeSource, action, page_size, paged

_TYPE_FIELDS: Fields[Record] = {
    "instance-type": lambda record: record["InstanceType"],
    "bare-metal": lambda record: record["BareMetal"],
    "current-generation": lambda record: record["CurrentGeneration"],
    "hypervisor": lambda record: record.get("Hypervisor"),
    "instance-storage-supported": lambda record: record["InstanceStorageSupported"],
    "nitro-enclaves-support": lambda record: record.get("NitroEnclavesSupport"),
    "processor-info.supported-architecture": hardware.architectures,
    "processor-info.supported-features": hardware.features,
    "supported-usage-class": lambda record: record["SupportedUsageClasses"],
    "supported-virtualization-type": lambda record: record["SupportedVirtualizationTypes"],
}
_ZONE_FIELDS: Fields[Record] = {
    "zone-name": lambda zone: zone["ZoneName"],
    "zone-id": lambda zone: zone["ZoneId"],
    "zone-type": lambda zone: zone["ZoneType"],
    "state": lambda zone: zone["State"],
    "region-name": lambda zone: zone["RegionName"],
    "opt-in-status": lambda zone: zone["OptInStatus"],
}
_LOCATION_TYPES = ("availability-zone", "availability-zone-id", "region")
_PRODUCT = "Linux/UNIX"


class Ec2Catalog:
    def __init__(
        self,
        prices: Mapping[str, float],
        estimate: hardware.Estimate,
        clock: TimeSource,
        geography: Geography,
        lists_spot_prices: bool,
    ) -> None:
        self._geography, self._lists_spot_prices = geography, lists_spot_prices
        self._prices = prices
        self._estimate = estimate
        self._priced_at = clock.now().replace(microsecond=0)

    def price(self, instance_type: str, capacity_type: str) -> float:
        """The price that fleets rank by. An unknown type costs 0, so that it is tried and refused."""
        record = hardware.instance_types().get(instance_type)
        on_demand = self._prices.get(instance_type) or (self._estimate(record) if record else 0.0)
        return on_demand * seed.SPOT_SHARE if capacity_type == "spot" else on_demand

    @action
    def describe_instance_types(self, params: Record) -> Record:
        return paged("InstanceTypes", _matching_types(_query(params)), params, page_size(params, 100))

    @action
    def describe_instance_type_offerings(self, params: Record) -> Record:
        kind = params.get("LocationType", "region")
        if kind not in _LOCATION_TYPES:
            raise AwsError("InvalidParameterValue", f"The location type '{kind}' is not valid.")
        return paged(
            "InstanceTypeOfferings",
            _matching_offerings(self._geography, kind, _query(params)),
            params,
            page_size(params, 1000),
            lambda pair: {"InstanceType": pair[0], "LocationType": kind, "Location": pair[1]},
        )

    @action
    def describe_availability_zones(self, params: Record) -> Record:
        common = {
            "RegionName": self._geography.region,
            "ZoneType": "availability-zone",
            "State": "available",
            "OptInStatus": "opt-in-not-required",
        }
        zones = {name: {"ZoneName": name, "ZoneId": id_, **common} for name, id_ in self._geography.zones}
        named = pick(zones, params.get("ZoneNames"), "InvalidParameterValue")
        return {"AvailabilityZones": list(filter(matcher(params, _ZONE_FIELDS), named))}

    @action
    def describe_spot_price_history(self, params: Record) -> Record:
        types = hardware.instance_types() if self._lists_spot_prices else {}
        wanted = {
            name
            for name in params.get("InstanceTypes") or self._prices
            if name in self._prices and name in types and "spot" in types[name]["SupportedUsageClasses"]
        }
        if not any(product.startswith(_PRODUCT) for product in params.get("ProductDescriptions", [_PRODUCT])):
            wanted = set()
        fields: Fields[tuple[str, str]] = {
            "instance-type": lambda pool: pool[0],
            "availability-zone": lambda pool: pool[1],
            "product-description": lambda _: _PRODUCT,
        }
        zone = params.get("AvailabilityZone")
        pools = [
            pool
            for pool in hardware.offerings(self._geography)
            if pool[0] in wanted and zone in (None, pool[1])
        ]
        pools = list(filter(matcher(params, fields), pools)) if "Filters" in params else pools
        return paged("SpotPriceHistory", pools, params, page_size(params, 1000), self._spot_price)

    def _spot_price(self, pool: tuple[str, str]) -> Record:
        instance_type, zone = pool
        return {
            "InstanceType": instance_type,
            "AvailabilityZone": zone,
            "AvailabilityZoneId": self._geography.zone_ids[zone],
            "ProductDescription": _PRODUCT,
            "SpotPrice": f"{self.price(instance_type, 'spot'):.6f}",
            "Timestamp": self._priced_at,
        }


def _query(params: Record) -> bytes:
    """A cache key that all pages of one listing share, so that it is filtered once."""
    return orjson.dumps({key: params[key] for key in ("Filters", "InstanceTypes") if key in params})


@lru_cache(maxsize=8)
def _matching_types(query: bytes) -> list[Record]:
    params = orjson.loads(query)
    named = pick(hardware.instance_types(), params.get("InstanceTypes"), "InvalidInstanceType")
    return list(filter(matcher(params, _TYPE_FIELDS), named))


@lru_cache(maxsize=8)
def _matching_offerings(geography: Geography, location_type: str, query: bytes) -> list[tuple[str, str]]:
    fields: Fields[tuple[str, str]] = {
        "instance-type": lambda pair: pair[0],
        "location": lambda pair: pair[1],
    }
    locations = {
        "availability-zone": {zone: zone for zone in geography.zone_ids},
        "availability-zone-id": geography.zone_ids,
        "region": dict.fromkeys(geography.zone_ids, geography.region),
    }[location_type]
    located = dict.fromkeys((name, locations[zone]) for name, zone in hardware.offerings(geography))
    return list(filter(matcher(orjson.loads(query), fields), located))
