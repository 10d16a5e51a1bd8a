"""Puts a risk premium on the offerings of spot pools that keep being reclaimed, or that EC2 scores low."""

import structlog
from prometheus_client import Gauge

from tenon.model.clock import Clock
from tenon.model.instance_types import CapacityPool
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.instances.inventory import Inventory
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.spot.reclaims import Reclaims
from tenon.provider.spot.scores import PlacementScores

log = structlog.get_logger()

RISKY = Gauge("tenon_spot_pools_avoided", "Spot pools that launches are steered away from", ["cause"])


class SpotRisks:
    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        catalog: Catalog,
        inventory: Inventory,
        ledger: Ledger,
        margin: float,
    ) -> None:
        self._catalog, self._inventory, self._margin = catalog, inventory, margin
        self._reclaims, self._scores = (
            Reclaims(clock, inventory, ledger),
            PlacementScores(clients, clock, catalog),
        )
        self._reclaimed: set[CapacityPool] = set()

    def refresh(self) -> None:
        try:
            if self._margin:
                self._scores.refresh(self._inventory.live())
        finally:
            self.publish()

    def publish(self) -> None:
        """From memory."""
        if not self._margin:
            return
        reclaimed, scored_low = self._reclaims.frequent(), set(self._scores.low())
        for pool in sorted(reclaimed - self._reclaimed):
            log.info(
                "avoiding a spot pool that keeps being reclaimed", type=pool.instance_type, zone=pool.zone
            )
        self._reclaimed = reclaimed
        RISKY.labels("reclaims").set(len(reclaimed))
        RISKY.labels("score").set(len(scored_low))
        self._catalog.unavailable.set_risks(dict.fromkeys(reclaimed | scored_low, self._margin))
