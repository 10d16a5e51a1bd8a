"""Every check, in order: the account's, and then the cluster's."""

from collections.abc import Iterator
from functools import cache, partial

from tenon.cli.doctor import kubernetes
from tenon.cli.doctor.neighbours import neighbours
from tenon.cli.doctor.orphans import orphans, unadopted
from tenon.cli.doctor.scheduling import default_spread
from tenon.cli.doctor.static_pools import static_pools
from tenon.kube.client import KubeClient
from tenon.model.clock import Clock
from tenon.model.manifests import Manifests
from tenon.provider import AccountExamination, Cloud, Line, run_check, skip
from tenon.server.aws import queue_name
from tenon.server.options.serve import ServeOptions


def examine(
    options: ServeOptions, cloud: Cloud, manifests: Manifests, kube: KubeClient | None, clock: Clock
) -> Iterator[Line]:
    launches, queue = not options.access.read_only, queue_name(options)
    aws_auth = cache(partial(kubernetes.aws_auth, kube))
    account = AccountExamination(
        cloud, manifests, queue, launches, aws_auth, options.interruptions.status_checks
    )
    is_readable = yield from account.lines()
    if is_readable and launches:
        yield from run_check("instances", orphans(cloud, manifests))
        if options.karpenter.karpenter:
            yield from run_check("instances", unadopted(cloud, manifests))
        yield from run_check("static pools", static_pools(options, cloud, manifests))
    yield from run_check("scheduling", default_spread(options))
    if not kube:
        yield "kubernetes", skip("Tenon has no access", "give --kubeconfig or --in-cluster to check it")
    elif (yield from run_check("kubernetes", kubernetes.access(kube, options))) and launches:
        if is_readable:
            timeout = options.nodes.registration_timeout
            yield from run_check("nodes", kubernetes.registered(kube, cloud, clock, timeout))
        yield from run_check("overlap", neighbours(kube, queue))
