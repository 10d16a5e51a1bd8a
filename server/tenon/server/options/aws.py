"""Which AWS to use, which cluster, and how to launch."""

from dataclasses import dataclass
from typing import Literal

from tenon.server.options.base import option


@dataclass(frozen=True)
class AwsOptions:
    PANEL = "AWS and the cluster"

    sandbox: bool = option(False, "Use the embedded AWS: no account, no network.")
    prices: str = option(
        "", "On-demand prices. A type that the file leaves out is not offered.", metavar="CSV"
    )
    price_overrides: str = option("", "Negotiated on-demand prices, which amend the others.", metavar="CSV")
    commitments: str = option("", "A YAML file of Savings Plans and Reserved Instances.", metavar="PATH")
    reserved_enis: int = option(0, "Network interfaces that pods cannot use.", min=0, metavar="N")
    memory_overhead: float = option(
        0.075, "The share of a type's memory that its kernel does not see.", min=0, max=0.5, metavar="SHARE"
    )
    cluster_name: str = option("", "The cluster that nodes join.", metavar="NAME")
    cluster_endpoint: str = option("", "Its API server. Default: from EKS.", metavar="URL")
    cluster_ca_bundle: str = option(
        "", "Its CA, in base64 or as a PEM file. Default: from EKS.", metavar="CA"
    )
    cluster_cidr: str = option("", "Its service CIDR. Default: from EKS.", metavar="CIDR")
    cluster_dns: str = option("", "Its DNS address. Default: the CIDR's tenth.", metavar="IP")
    kubernetes_version: str = option("", "Its version, for AMI aliases. Default: from EKS.", metavar="1.NN")

    def unused_with_server(self) -> list[str]:
        """Warnings for the options that change an answer, when it is a server that gives it."""
        names = ("prices", "price_overrides", "commitments", "reserved_enis", "memory_overhead")
        given = (name for name in names if getattr(self, name) != getattr(AwsOptions(), name))
        return [
            f"--{name.replace('_', '-')} has no effect with --server, which uses its own" for name in given
        ]


@dataclass(frozen=True)
class DiscountFiles:
    """For a command that only checks them."""

    price_overrides: str = option("", "Negotiated on-demand prices to check.", metavar="CSV")
    commitments: str = option("", "A file of Savings Plans and Reserved Instances to check.", metavar="PATH")


@dataclass(frozen=True)
class LaunchOptions:
    PANEL = "Launching"

    spot_strategy: Literal[
        "price-capacity-optimized",
        "capacity-optimized",
        "capacity-optimized-prioritized",
        "diversified",
        "lowest-price",
    ] = option("price-capacity-optimized", "How EC2 chooses among spot pools.")
    on_demand_strategy: Literal["lowest-price", "prioritized"] = option(
        "lowest-price", "How EC2 chooses on demand. `prioritized` goes by Tenon's prices."
    )
    spot_margin_percent: float = option(
        10.0,
        "How much more a spot pool may cost, to be taken over one that keeps being reclaimed. 0 for never.",
        min=0,
        max=100,
        metavar="PERCENT",
    )
    zonal_shift: bool | None = option(
        None,
        "Close a shifted zone. Default: if the cluster's details come from EKS, and it has that enabled.",
    )
    settle_seconds: float = option(
        30.0, "How long EC2's reads get to catch up with its writes.", min=0, max=600, metavar="SECONDS"
    )
