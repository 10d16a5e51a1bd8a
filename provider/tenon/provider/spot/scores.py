"""Spot placement scores, which rate a zone for a set of types.

EC2 limits an account's distinct requests in a day, to a number that it does not publish. So a request is for
all the region's types of one shape, and is the same after a restart, on a standby and in other clusters.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import structlog

from tenon.model import labels
from tenon.model.clock import Clock
from tenon.model.errors import AwsRefused
from tenon.model.instance_types import CapacityPool
from tenon.model.instances import Instance
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.optional import OptionalRead
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.labels import TypeName
from tenon.provider.catalog.region import Region

log = structlog.get_logger()

ACTION, LOSS = "ec2:GetSpotPlacementScores", "spot is steered by the cluster's own interruptions alone"

MOST_A_DAY = 8
_DAY, _FRESH_SECONDS, _STALE_SECONDS = 86_400, 900, 3600
# With fewer, or with variants of one such as m5 and m5d, every score is low.
_LEAST_KINDS = 3
_INSTANCES = 5
# Scores run from 1 to 10. A low one matters only if another zone's is this much better.
_LOW, _BETTER_BY = 3, 3
_OVER_QUOTA = "MaxConfigLimitExceeded"

_Types = tuple[str, ...]


def request_for(region_name: str, types: Iterable[str]) -> dict[str, Any]:
    return {
        "InstanceTypes": list(types),
        "TargetCapacity": _INSTANCES,
        "SingleAvailabilityZone": True,
        "RegionNames": [region_name],
    }


@lru_cache(maxsize=1)
def _peers(region: Region) -> dict[str, _Types]:
    """By type, all those of its shape, if they are varied enough for a score."""
    shapes = defaultdict(list)
    for own in region.hardware.values():
        if labels.SPOT in own.usage_classes:
            shapes[own.arch, own.vcpus, own.memory_mib, bool(own.gpus or own.accelerators)].append(own)
    found: dict[str, _Types] = {}
    for alike in shapes.values():
        if len({(*TypeName.parse(own.name)[2:], own.cpu_manufacturer) for own in alike}) >= _LEAST_KINDS:
            names = tuple(sorted(own.name for own in alike))
            found |= dict.fromkeys(names, names)
    return found


class PlacementScores:
    def __init__(self, clients: Clients, clock: Clock, catalog: Catalog) -> None:
        self._clients, self._clock, self._catalog = clients, clock, catalog
        self._read = OptionalRead(clock, ACTION, LOSS)
        # When each request of the last day was last sent, and until when to send no new one.
        self._asked: dict[_Types, float] = {}
        self._no_new_until = -math.inf
        self._refused: set[_Types] = set()
        # When each was answered, and its scores by zone id.
        self._scores: dict[_Types, tuple[float, dict[str, int]]] = {}

    def refresh(self, instances: Iterable[Instance]) -> None:
        """Ask about the shapes that these run on spot, the commonest first, where that is due."""
        now, peers = self._clock.monotonic(), _peers(self._catalog.region)
        self._asked = {types: at for types, at in self._asked.items() if now - at < _DAY}
        self._refused &= self._asked.keys()
        self._scores = {types: own for types, own in self._scores.items() if types in self._asked}
        in_use = (own.instance_type for own in instances if own.capacity_type == labels.SPOT)
        for types, _ in Counter(peers[name] for name in in_use if name in peers).most_common():
            if types in self._asked:
                is_due = types not in self._refused and now - self._asked[types] >= _FRESH_SECONDS
            else:
                is_due = len(self._asked) < MOST_A_DAY and now >= self._no_new_until
            if is_due:
                self._ask(types, now)

    def low(self) -> Iterator[CapacityPool]:
        for types, (at, scores) in self._scores.items():
            if self._clock.monotonic() - at > _STALE_SECONDS:
                continue
            by_zone = {zone: scores[own] for zone, own in self._catalog.zone_ids.items() if own in scores}
            for zone, score in by_zone.items():
                if score <= min(_LOW, max(by_zone.values()) - _BETTER_BY):
                    yield from (CapacityPool(name, zone, labels.SPOT) for name in types)

    def _ask(self, types: _Types, now: float) -> None:
        self._asked[types] = now
        request = request_for(self._clients.region, types)
        try:
            answer = self._read(partial(self._clients.ec2.get_spot_placement_scores, **request))
        except AwsRefused as error:
            # Such as more capacity than the account has lately used. It is left alone for a day.
            log.info("EC2 gives no spot placement score", like=types[0], code=error.code)
            self._refused.add(types)
            if error.code.startswith(_OVER_QUOTA):
                self._no_new_until = now + _DAY
            return
        if answer:
            scored = answer.get("SpotPlacementScores", ())
            self._scores[types] = now, {own.get("AvailabilityZoneId", ""): own["Score"] for own in scored}
