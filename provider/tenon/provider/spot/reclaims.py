"""How often EC2 has lately taken the cluster's instances back, in each spot pool."""

import math
from collections import defaultdict
from dataclasses import dataclass

from tenon.model import labels
from tenon.model.clock import Clock
from tenon.model.instance_types import CapacityPool
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions.ledger import Ledger

_HALF_LIFE_HOURS = 6
# One alone is chance. Two count for two and a half hours, and ten for sixteen.
_LEAST_RECLAIMS = 1.5
# For each instance and hour, so that a pool is not blamed for its size.
_LEAST_RATE = 0.01
_NEGLIGIBLE = 0.01


@dataclass(slots=True)
class _Tally:
    reclaims: float = 0
    instance_hours: float = 0


def _weight(hours_ago: float) -> float:
    return math.pow(0.5, max(0, hours_ago) / _HALF_LIFE_HOURS)


def _weighted_hours(last_hours: float) -> float:
    return (1 - _weight(last_hours)) * _HALF_LIFE_HOURS / math.log(2)


class Reclaims:
    """It reads only the inventory and its marks, so a restart recalls what EC2 still lists."""

    def __init__(self, clock: Clock, inventory: Inventory, ledger: Ledger) -> None:
        self._clock, self._inventory, self._ledger = clock, inventory, ledger
        self._tallies: dict[CapacityPool, _Tally] = defaultdict(_Tally)
        # By the id of each listed spot instance, whether it has been counted as reclaimed.
        self._seen: dict[str, bool] = {}
        self._updated_at = clock.monotonic()

    def frequent(self) -> set[CapacityPool]:
        self._update()
        return {
            pool
            for pool, tally in self._tallies.items()
            if tally.reclaims >= max(_LEAST_RECLAIMS, _LEAST_RATE * tally.instance_hours)
        }

    def _update(self) -> None:
        hours = (self._clock.monotonic() - self._updated_at) / 3600
        self._updated_at, now, seen = self._clock.monotonic(), self._clock.now().timestamp(), {}
        for pool, tally in list(self._tallies.items()):
            tally.reclaims *= _weight(hours)
            tally.instance_hours *= _weight(hours)
            if max(tally.reclaims, tally.instance_hours) < _NEGLIGIBLE:
                del self._tallies[pool]
        for record in self._inventory.records():
            if (instance := record.instance).capacity_type != labels.SPOT:
                continue
            tally = self._tallies[CapacityPool(instance.instance_type, instance.zone, labels.SPOT)]
            if instance.id not in self._seen:
                tally.instance_hours += _weighted_hours((now - instance.launched_at.timestamp()) / 3600)
            elif not instance.is_terminating:
                tally.instance_hours += _weighted_hours(hours)
            seen[instance.id] = self._seen.get(instance.id, False)
            if seen[instance.id]:
                continue
            # A node that is replaced for a rebalance never gets its warning, so that counts as one.
            summary = self._ledger.summary(instance)
            if instance.was_reclaimed or summary.warns_of_pool:
                tally.reclaims += _weight((now - (summary.rebalance_at or now)) / 3600)
                seen[instance.id] = True
        self._seen = seen
