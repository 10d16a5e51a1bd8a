"""The reads that Tenon can do without."""

from collections.abc import Iterator
from functools import partial

from tenon.model.errors import AccessDenied, Unavailable
from tenon.provider import zonal_shifts
from tenon.provider.aws.clients import Clients
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, denied, ok, skip, warn
from tenon.provider.doctor.probes import denial_of
from tenon.provider.interruptions import status
from tenon.provider.spot import scores


def status_checks(clients: Clients) -> Iterator[Finding]:
    error = denial_of(status.ACTION, partial(clients.ec2.describe_instance_status, DryRun=True))
    yield _lacking(error, status.LOSS) if error else ok("status checks and scheduled events can be read")


def spot_scores(clients: Clients) -> Iterator[Finding]:
    request = scores.request_for(clients.region, ("m5.large", "m6a.large", "m6i.large"))
    error = denial_of(scores.ACTION, partial(clients.ec2.get_spot_placement_scores, DryRun=True, **request))
    yield _lacking(error, scores.LOSS) if error else ok("spot placement scores can be read")


def zonal_shift(cloud: Cloud) -> Iterator[Finding]:
    if not cloud.zonal_shifts.is_followed:
        yield skip("zonal shifts are not followed", "give --zonal-shift if EKS has it enabled")
        return
    try:
        arn = zonal_shifts.shiftable_arn(cloud.clients, cloud.cluster.name)
        shifts = zonal_shifts.applied_shifts(cloud.clients, arn) if arn else []
    except AccessDenied as error:
        yield _lacking(error, zonal_shifts.LOSS)
    except Unavailable as error:
        yield warn(f"{zonal_shifts.LOSS}: {error}", "open a route to it, or give --no-zonal-shift")
    else:
        if away := ", ".join(sorted({shift["awayFrom"] for shift in shifts})):
            yield warn(f"a zonal shift has closed {away}", "wait for it to end, or cancel it in ARC")
        else:
            yield ok("no zone is shifted") if arn else skip("EKS does not have zonal shift enabled")


def _lacking(error: AccessDenied, loss: str) -> Finding:
    denial = denied(error)
    return warn(f"{loss}: {denial.text}", denial.remedy)
