"""The account's checks, in order. One that rests on a failed check is left out, so a fault shows once."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

from tenon.model.errors import NodeClassNotReady
from tenon.model.manifests import Manifests
from tenon.provider.cloud import Cloud
from tenon.provider.doctor import account, classes, joining, launching, optional
from tenon.provider.doctor.findings import Finding, Verdict, fail, guarded, skip, warn
from tenon.provider.doctor.neighbours import neighbours
from tenon.provider.doctor.queue import queue

# A finding and its subject.
Line = tuple[str, Finding]


def run_check(subject: str, check: Iterable[Finding]) -> Generator[Line, None, bool]:
    """Yield the check's findings. Return whether what rests on it can be checked."""
    passed = True
    for finding in guarded(check):
        passed &= finding.verdict not in (Verdict.FAIL, Verdict.DOWN)
        yield subject, finding
    return passed


@dataclass(frozen=True)
class AccountExamination:
    cloud: Cloud
    manifests: Manifests
    queue_name: str
    # False for a server that is read-only.
    launches: bool
    aws_auth: joining.AwsAuth
    polls_status: bool

    def lines(self) -> Generator[Line, None, bool]:
        """Return whether EC2 can be read."""
        cloud, clients = self.cloud, self.cloud.clients
        if not (yield from run_check("credentials", account.credentials(clients))):
            return False
        is_known = yield from run_check("cluster", account.cluster(cloud))
        is_readable = yield from run_check("permissions", account.reads(clients))
        if is_readable and self.launches:
            yield from run_check("permissions", launching.clean_up(cloud))
            yield from run_check("launches", launching.failed_launches(cloud))
        yield from run_check("prices", account.prices(cloud))
        if is_known:
            yield from run_check("zones", optional.zonal_shift(cloud))
        if is_known and is_readable:
            yield from self._manifests()
        else:
            yield "manifests", skip("classes and pools are checked once the above is mended")
        if self.launches:
            yield from run_check("spot", account.spot_role(clients, self.manifests.pools.values()))
            if (
                is_readable
                and cloud.settings.spot_margin
                and any(map(account.allows_spot, self.manifests.pools.values()))
            ):
                yield from run_check("steering", optional.spot_scores(clients))
            yield from run_check("queue", queue(clients, self.queue_name))
            if is_readable and self.polls_status:
                yield from run_check("status", optional.status_checks(clients))
            if is_readable:
                yield from run_check("overlap", neighbours(cloud, self.manifests.classes.values()))
        return is_readable

    def _manifests(self) -> Iterator[Line]:
        cloud, manifests = self.cloud, self.manifests
        if not manifests.pools:
            yield "manifests", warn("there is no NodePool to check", "name the server's manifests with -f")
        resolved = set()
        for name, node_class in manifests.classes.items():
            subject = f"EC2NodeClass/{name}"
            if (yield from run_check(subject, classes.selectors(cloud, node_class))):
                resolved.add(name)
                if self.launches:
                    yield from run_check(subject, joining.node_role(cloud, node_class, self.aws_auth))
        for name, pool in manifests.pools.items():
            try:
                bound = manifests.bind(name)
            except NodeClassNotReady:
                problem = f"no EC2NodeClass is named {pool.node_class!r}"
                yield f"NodePool/{name}", fail(problem, "add it with -f, or change nodeClassRef")
                continue
            if self.launches and pool.node_class in resolved:
                yield from run_check(f"NodePool/{name}", launching.launch(cloud, *bound))
