"""A sandbox's region and zones. This module must stay cheap to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from tenon.sandbox import seed

_COMPASS = {"northeast": "ne", "northwest": "nw", "southeast": "se", "southwest": "sw"}


@dataclass(frozen=True)
class Geography:
    region: str = seed.REGION
    # Each zone's name and id.
    zones: tuple[tuple[str, str], ...] = tuple(seed.ZONE_IDS.items())
    with_subnets: tuple[str, ...] = seed.ZONES

    @classmethod
    def including(cls, region: str, zones: Mapping[str, str]) -> "Geography":
        """Has a subnet in each of `zones`, which maps names to ids. An id may be empty."""
        is_home = region == seed.REGION
        subnets = {*zones, *(seed.ZONES if is_home else ())} or {region + letter for letter in "abc"}
        usual = seed.ZONE_IDS if is_home else {}
        ids = {zone: zone_id for zone, zone_id in zones.items() if zone_id}
        # Accounts match names to ids differently, so a usual id may be taken.
        ids |= {
            zone: zone_id
            for zone, zone_id in usual.items()
            if zone not in ids and zone_id not in ids.values()
        }
        for zone in sorted({*subnets, *usual} - ids.keys()):
            numbered = (f"{_abbreviated(region)}-az{number}" for number in count(1))
            ids[zone] = next(zone_id for zone_id in numbered if zone_id not in ids.values())
        return cls(region, tuple(sorted(ids.items())), tuple(sorted(subnets)))

    @cached_property
    def zone_ids(self) -> Mapping[str, str]:
        return dict(self.zones)


HOME = Geography()


def _abbreviated(region: str) -> str:
    """As zone ids begin: `euw1` for eu-west-1."""
    area, *words, number = region.split("-")
    return area + "".join(_COMPASS.get(word, word[0]) for word in words) + number
