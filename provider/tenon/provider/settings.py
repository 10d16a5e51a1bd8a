"""How the provider is set up."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tenon.model import labels
from tenon.model.commitments.kinds import Commitments
from tenon.model.frozen import FrozenMap


class SpotStrategy(StrEnum):
    PRICE_CAPACITY_OPTIMIZED = "price-capacity-optimized"
    CAPACITY_OPTIMIZED = "capacity-optimized"
    CAPACITY_OPTIMIZED_PRIORITIZED = "capacity-optimized-prioritized"
    DIVERSIFIED = "diversified"
    LOWEST_PRICE = "lowest-price"


class OnDemandStrategy(StrEnum):
    LOWEST_PRICE = "lowest-price"
    PRIORITIZED = "prioritized"


class Platform(NamedTuple):
    """What an instance's price depends on, beside its type."""

    is_windows: bool = False
    tenancy: str = labels.SHARED


PLAIN = Platform()


@dataclass(frozen=True, slots=True)
class ProviderSettings:
    # On-demand prices that win over AWS's.
    prices: FrozenMap[str, float] | None = None
    platform_prices: FrozenMap[Platform, FrozenMap[str, float]] = field(default_factory=FrozenMap)
    # These amend the on-demand prices, whatever their source.
    price_overrides: FrozenMap[str, float] = field(default_factory=FrozenMap)
    commitments: Commitments = ()
    reserved_enis: int = 0
    memory_overhead: float = 0.075
    spot_strategy: SpotStrategy = SpotStrategy.PRICE_CAPACITY_OPTIMIZED
    on_demand_strategy: OnDemandStrategy = OnDemandStrategy.LOWEST_PRICE
    # None to follow zonal shifts only if EKS is asked about the cluster anyway.
    zonal_shift: bool | None = None
    # The share of its price that is worth paying to avoid a spot pool that keeps being reclaimed.
    spot_margin: float = 0.1
    # A launch that cannot meet a `minValues` offers EC2 what there is.
    relaxes_min_values: bool = False
    # How long EC2's reads are given to catch up with its writes.
    settle_seconds: float = 30
