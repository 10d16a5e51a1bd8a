"""Every check, in order. One that rests on a failed check is left out, so that each fault shows once."""

from collections.abc import Generator, Iterable, Iterator
from functools import cache, partial

from tenon.cli.doctor import kubernetes
from tenon.cli.doctor.neighbours import neighbours as cluster_neighbours
from tenon.kube.client import KubeClient
from tenon.model.clock import Clock
from tenon.model.errors import NodeClassNotReady
from tenon.model.manifests import Manifests
from tenon.provider.cloud import Cloud
from tenon.provider.doctor import account, classes, joining, launching
from tenon.provider.doctor.findings import Finding, Verdict, fail, guarded, skip, warn
from tenon.provider.doctor.neighbours import neighbours as aws_neighbours
from tenon.provider.doctor.queue import queue
from tenon.sandbox import seed
from tenon.server.options.serve import ServeOptions

Line = tuple[str, Finding]
# Its result is whether what rests on it can be checked.
Step = Generator[Line, None, bool]


def _run(subject: str, check: Iterable[Finding]) -> Step:
    passed = True
    for finding in guarded(check):
        passed &= finding.verdict not in (Verdict.FAIL, Verdict.DOWN)
        yield subject, finding
    return passed


class Examination:
    def __init__(
        self, options: ServeOptions, cloud: Cloud, manifests: Manifests, kube: KubeClient | None, clock: Clock
    ) -> None:
        self._options, self._cloud, self._manifests = options, cloud, manifests
        self._kube, self._clock = kube, clock
        self._launches = not options.access.read_only
        self._queue = options.interruptions.interruption_queue or (seed.QUEUE if options.aws.sandbox else "")

    def lines(self) -> Iterator[Line]:
        readable = yield from self._aws()
        if not self._kube:
            yield "kubernetes", skip("Tenon has no access", "give --kubeconfig or --in-cluster to check it")
        elif (yield from _run("kubernetes", kubernetes.access(self._kube, self._options))) and self._launches:
            if readable:
                timeout = self._options.nodes.registration_timeout
                yield from _run("nodes", kubernetes.registered(self._kube, self._cloud, self._clock, timeout))
            yield from _run("overlap", cluster_neighbours(self._kube, self._queue))

    def _aws(self) -> Step:
        cloud, clients = self._cloud, self._cloud.clients
        if not (yield from _run("credentials", account.credentials(clients))):
            return False
        known = yield from _run("cluster", account.cluster(cloud))
        readable = yield from _run("permissions", account.reads(clients))
        if readable and self._launches:
            yield from _run("permissions", launching.clean_up(cloud))
        yield from _run("prices", account.prices(cloud))
        if known and readable:
            yield from self._classes()
        else:
            yield "manifests", skip("classes and pools are checked once the above is mended")
        if self._launches:
            yield from _run("spot", account.spot_role(clients, self._manifests.pools.values()))
            yield from _run("queue", queue(clients, self._queue))
            if readable:
                yield from _run("overlap", aws_neighbours(cloud, self._manifests.classes.values()))
        return readable

    def _classes(self) -> Iterator[Line]:
        cloud, manifests = self._cloud, self._manifests
        if not manifests.pools:
            yield "manifests", warn("there is no NodePool to check", "name the server's manifests with -f")
        aws_auth, resolved = cache(partial(kubernetes.aws_auth, self._kube)), set()
        for name, node_class in manifests.classes.items():
            subject = f"EC2NodeClass/{name}"
            if (yield from _run(subject, classes.selectors(cloud, node_class))):
                resolved.add(name)
                if self._launches:
                    yield from _run(subject, joining.node_role(cloud, node_class, aws_auth))
        for name, pool in manifests.pools.items():
            try:
                bound = manifests.bind(name)
            except NodeClassNotReady:
                problem = f"no EC2NodeClass is named {pool.node_class!r}"
                yield f"NodePool/{name}", fail(problem, "add it with -f, or change nodeClassRef")
                continue
            if self._launches and pool.node_class in resolved:
                yield from _run(f"NodePool/{name}", launching.launch(cloud, *bound))
