"""The reads that Tenon can do without."""

from collections.abc import Iterator
from functools import partial

from tenon.model.errors import AccessDenied
from tenon.provider.aws.clients import Clients
from tenon.provider.doctor.findings import Finding, denied, ok, warn
from tenon.provider.doctor.probes import denial_of
from tenon.provider.interruptions import status


def status_checks(clients: Clients) -> Iterator[Finding]:
    error = denial_of(status.ACTION, partial(clients.ec2.describe_instance_status, DryRun=True))
    yield _lacking(error, status.LOSS) if error else ok("status checks and scheduled events can be read")


def _lacking(error: AccessDenied, loss: str) -> Finding:
    denial = denied(error)
    return warn(f"{loss}: {denial.text}", denial.remedy)
