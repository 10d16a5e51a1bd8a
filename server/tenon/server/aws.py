"""The provider that the options ask for, on AWS or on the sandbox."""

import base64
import binascii
import os
import re
from dataclasses import dataclass, replace
from ipaddress import ip_address
from typing import TYPE_CHECKING

from tenon.model.clock import Clock
from tenon.model.cluster import Cluster, dns_address
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.manifests import Manifests, default_manifests
from tenon.model.scheduling import DEFAULT_POLICY, SchedulingPolicy
from tenon.provider import (
    Clients,
    Cloud,
    OnDemandStrategy,
    ProviderSettings,
    SpotStrategy,
    parse_platform_prices,
    parse_prices,
    session_from_environment,
)
from tenon.sandbox import seed
from tenon.sandbox.geography import HOME, Geography
from tenon.server.inputs.discounts import read_commitments, read_price_overrides
from tenon.server.inputs.files import read_file
from tenon.server.options.aws import AwsOptions, LaunchOptions
from tenon.server.options.serve import ServeOptions
from tenon.server.sandbox import open_sandbox
from tenon.server.sandbox_lookup import FallbackLookup

if TYPE_CHECKING:
    from tenon.sandbox.aws import Sandbox

_SPELLINGS = {
    "cluster_name": (r"[0-9A-Za-z][\w.-]{0,99}", "up to 100 letters, digits, dots, dashes and underscores"),
    "cluster_endpoint": (r"https://[\w.:\[\]-]+(/[\w./-]*)?", "an https:// URL"),
    "kubernetes_version": (r"v?[0-9]+\.[0-9]+(\.[\w.+-]+)?", "a version such as 1.34"),
}


@dataclass(frozen=True)
class Aws:
    cloud: Cloud
    sandbox: "Sandbox | None"
    # For input that holds no NodePool. Empty outside the sandbox.
    defaults: Manifests


def open_aws(
    options: AwsOptions,
    launch: LaunchOptions | None = None,
    *,
    clock: Clock | None = None,
    geography: Geography = HOME,
    policy: SchedulingPolicy = DEFAULT_POLICY,
) -> Aws:
    """Calls nothing yet; see `Cloud.load`, or `Cloud.load_catalog` for a command that launches nothing.

    `geography` is the sandbox's.
    """
    # The details of a sandbox's cluster are filled in below, and only a server's sandbox can be shifted.
    shifts_by_default = True if options.sandbox and launch else None
    clock, launch = clock or Clock(), launch or LaunchOptions()
    cluster = _cluster(options)
    given = (read_file(options.prices), options.prices) if options.prices else None
    settings = ProviderSettings(
        prices=parse_prices(*given) if given else None,
        platform_prices=parse_platform_prices(*given) if given else FrozenMap(),
        price_overrides=read_price_overrides(options.price_overrides),
        commitments=read_commitments(options.commitments),
        reserved_enis=options.reserved_enis,
        memory_overhead=options.memory_overhead,
        spot_strategy=SpotStrategy(launch.spot_strategy),
        on_demand_strategy=OnDemandStrategy(launch.on_demand_strategy),
        zonal_shift=shifts_by_default if launch.zonal_shift is None else launch.zonal_shift,
        spot_margin=launch.spot_margin_percent / 100,
        relaxes_min_values=policy.relaxes_min_values,
        settle_seconds=launch.settle_seconds,
    )
    if not options.sandbox:
        return Aws(
            Cloud(Clients(session_from_environment(), clock), clock, settings, cluster), None, Manifests()
        )
    # Its spot prices are invented. Given none, the provider shows the same figures as estimates.
    sandbox = open_sandbox(settings.prices, clock, geography, lists_spot_prices=False)
    defaults = default_manifests(seed.DISCOVERY_TAGS, seed.ROLE)
    cluster = replace(
        cluster,
        name=cluster.name or seed.CLUSTER,
        endpoint=cluster.endpoint or seed.CLUSTER_ENDPOINT,
        ca_bundle=cluster.ca_bundle or seed.CLUSTER_CA,
        cidr=cluster.cidr or seed.SERVICE_CIDR,
        kubernetes_version=cluster.kubernetes_version or seed.KUBERNETES_VERSION,
    )
    clients = Clients(sandbox.session(), clock)
    lookup = FallbackLookup(clients, clock, defaults.classes["default"])
    return Aws(Cloud(clients, clock, settings, cluster, lookup), sandbox, defaults)


def queue_name(options: ServeOptions) -> str:
    """The interruption queue to poll. Empty if there is none."""
    return options.interruptions.interruption_queue or (seed.QUEUE if options.aws.sandbox else "")


def _cluster(options: AwsOptions) -> Cluster:
    for name, (pattern, what) in _SPELLINGS.items():
        value = getattr(options, name)
        if value and not re.fullmatch(pattern, value, re.ASCII):
            raise InvalidInput(f"must be {what}", field="--" + name.replace("_", "-"))
    if options.cluster_cidr:
        dns_address(options.cluster_cidr)
    try:
        dns_ip = str(ip_address(options.cluster_dns)) if options.cluster_dns else ""
    except ValueError:
        raise InvalidInput("must be an IP address", field="--cluster-dns") from None
    return Cluster(
        name=options.cluster_name,
        endpoint=options.cluster_endpoint,
        ca_bundle=_ca_bundle(options.cluster_ca_bundle),
        cidr=options.cluster_cidr,
        kubernetes_version=".".join(options.kubernetes_version.removeprefix("v").split(".")[:2]),
        dns_ip=dns_ip,
    )


def _ca_bundle(given: str) -> str:
    content = read_file(given) if os.path.isfile(given) else given.encode(errors="replace")
    if b"-----BEGIN" in content:
        return base64.b64encode(content).decode()
    encoded = b"".join(content.split())
    try:
        base64.b64decode(encoded, validate=True)
    except binascii.Error:
        raise InvalidInput("must be base64, PEM, or a file of either", field="--cluster-ca-bundle") from None
    return encoded.decode()
