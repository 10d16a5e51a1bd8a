"""What a node's own EBS volumes cost. These are us-east-1's list prices, so always an estimate."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon.model.manifests.volumes import BlockDevice, Ebs

HOURS_PER_MONTH = 730
# Dollars a month, from AWS's EBS pricing page.
_PER_GIB = {
    "gp3": 0.08,
    "gp2": 0.10,
    "io1": 0.125,
    "io2": 0.125,
    "st1": 0.045,
    "sc1": 0.015,
    "standard": 0.05,
}
# From how many IOPS on each rate holds.
_PER_IOPS = {
    "gp3": ((3000, 0.005),),
    "io1": ((0, 0.065),),
    "io2": ((0, 0.065), (32_000, 0.046), (64_000, 0.032)),
}
_FREE_THROUGHPUT, _PER_THROUGHPUT = 125, 0.04
# The size of a volume that takes its snapshot's is not known here.
_USUAL_GIB = 20


def volumes_per_hour(devices: "Iterable[BlockDevice]") -> float:
    return sum(_per_month(device.ebs) for device in devices) / HOURS_PER_MONTH


def _per_month(ebs: "Ebs") -> float:
    kind, iops = ebs.volume_type or "gp3", ebs.iops or 0
    price = _PER_GIB[kind] * (ebs.size_gib or _USUAL_GIB)
    for start, rate in reversed(_PER_IOPS.get(kind, ())):
        price += max(0, iops - start) * rate
        iops = min(iops, start)
    if kind == "gp3":
        price += max(0, (ebs.throughput or 0) - _FREE_THROUGHPUT) * _PER_THROUGHPUT
    return price
