"""The zones that Application Recovery Controller has shifted the cluster away from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from prometheus_client import Gauge

from tenon.model.clock import Clock
from tenon.model.errors import NoCapacity, TenonError
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.optional import OptionalRead
from tenon.provider.catalog.catalog import Catalog

log = structlog.get_logger()

SHIFTED = Gauge("tenon_zone_shifted", "1 while a zonal shift closes the zone", ["zone"])

ACTION, LOSS = "arc-zonal-shift:GetManagedResource", "launches go on in a shifted zone"

_SECONDS_BETWEEN_EKS_READS = 300
# An autoshift has no expiry. Its zone stays closed this long if ARC stops answering.
_AUTOSHIFT_SECONDS = 3600
_NOT_FOUND = "ResourceNotFoundException"


def shiftable_arn(clients: Clients, cluster_name: str) -> str:
    """Empty unless EKS has zonal shift enabled for the cluster."""
    cluster: Any = {}
    with calling("eks:DescribeCluster", ignore=_NOT_FOUND):
        cluster = clients.eks.describe_cluster(name=cluster_name)["cluster"]
    return str(cluster["arn"]) if cluster.get("zonalShiftConfig", {}).get("enabled") else ""


def applied_shifts(clients: Clients, arn: str) -> list[Any]:
    """Those that people, practice runs and experiments have started, and AWS's own."""
    resource: Any = {}
    with calling(ACTION, ignore=_NOT_FOUND):
        resource = clients.arc.get_managed_resource(resourceIdentifier=arn)
    shifts = (*resource.get("zonalShifts", ()), *resource.get("autoshifts", ()))
    return [shift for shift in shifts if shift.get("appliedStatus") == "APPLIED"]


class ZonalShifts:
    def __init__(
        self, clients: Clients, clock: Clock, catalog: Catalog, cluster_name: str, *, is_followed: bool
    ) -> None:
        self._clients, self._clock, self._catalog, self._name = clients, clock, catalog, cluster_name
        self.is_followed = is_followed
        self._read_eks, self._read_arc = (
            OptionalRead(clock, own, LOSS) for own in ("eks:DescribeCluster", ACTION)
        )
        self._arn, self._arn_read_at = "", -math.inf
        self._announced: frozenset[str] = frozenset()

    @property
    def zones(self) -> frozenset[str]:
        return self._catalog.unavailable.current().shifted_zones

    @property
    def notice(self) -> str:
        """A clause for people. Empty if no zone is shifted."""
        zones = ", ".join(sorted(self.zones))
        return f"a zonal shift has closed {zones}" if zones else ""

    def load(self) -> None:
        """So that the first launch already knows. Start-up does not depend on it."""
        try:
            self.refresh()
        except TenonError as error:
            log.warning("zonal shifts are unknown until AWS answers", error=str(error))

    def refresh(self) -> None:
        if not self.is_followed:
            return
        try:
            if self._arn:
                self._read_shifts()
            # After ARC, so that trouble with EKS hides no shift.
            if self._clock.monotonic() - self._arn_read_at >= _SECONDS_BETWEEN_EKS_READS:
                self._read_arn()
        finally:
            self._announce()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A launch that finds nothing may be confined to a shifted zone."""
        try:
            yield
        except NoCapacity as error:
            if notice := self.notice:
                error.args = (f"{error}; {notice}",)
            raise

    def _read_arn(self) -> None:
        arn = self._read_eks(lambda: shiftable_arn(self._clients, self._name))
        self._arn_read_at = self._clock.monotonic()
        if arn is not None and arn != self._arn:
            self._arn = arn
            self._read_shifts()

    def _read_shifts(self) -> None:
        shifts = self._read_arc(lambda: applied_shifts(self._clients, self._arn)) if self._arn else []
        if shifts is None:
            return
        names, now = {zone_id: zone for zone, zone_id in self._catalog.zone_ids.items()}, self._clock.now()
        seconds: dict[str, float] = {}
        for shift in shifts:
            if zone := names.get(shift["awayFrom"]):
                left = (
                    (shift["expiryTime"] - now).total_seconds()
                    if "expiryTime" in shift
                    else _AUTOSHIFT_SECONDS
                )
                seconds[zone] = max(left, seconds.get(zone, 0))
        self._catalog.unavailable.set_shifted_zones(seconds)

    def _announce(self) -> None:
        zones = self.zones
        for zone in zones ^ self._announced:
            SHIFTED.labels(zone).set(zone in zones)
            if zone in zones:
                log.warning("a zonal shift has closed a zone", zone=zone)
            else:
                log.info("a zonal shift has ended", zone=zone)
        self._announced = zones
