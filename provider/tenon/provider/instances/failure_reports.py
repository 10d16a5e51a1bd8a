"""Logs and counts each instance that EC2 ended at its launch."""

from datetime import timedelta

import structlog
from prometheus_client import Counter

from tenon.model.clock import Clock
from tenon.provider.catalog.unavailable import UnavailableOfferings
from tenon.provider.instances.inventory import Inventory

log = structlog.get_logger()

FAILURES = Counter("tenon_launch_failures", "Instances that EC2 terminated before they ran", ["code"])

# EC2 lists them for an hour, and a restart should not report all of those as news.
_NEWS_FOR = timedelta(minutes=10)


class FailureReports:
    def __init__(self, inventory: Inventory, clock: Clock, unavailable: UnavailableOfferings) -> None:
        self._inventory, self._clock, self._unavailable = inventory, clock, unavailable
        self._reported: set[str] = set()
        self._version = -1

    def report(self) -> None:
        if self._version == self._inventory.version:
            return
        self._version, since = self._inventory.version, self._clock.now() - _NEWS_FOR
        reported, self._reported = self._reported, set()
        for instance in (record.instance for record in self._inventory.records()):
            if not (failure := instance.launch_failure) or instance.launched_at < since:
                continue
            self._reported.add(instance.id)
            if instance.id in reported:
                continue
            FAILURES.labels(failure.code).inc()
            log.error(
                "EC2 terminated an instance at its launch",
                instance=instance.id,
                name=instance.name,
                node_pool=instance.node_pool,
                node_class=instance.node_class,
                error=failure.message,
            )
            if failure.is_shortage:
                self._unavailable.mark(instance.capacity_pool)
