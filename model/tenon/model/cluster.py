"""What a node needs to know to join a cluster."""

from dataclasses import dataclass
from ipaddress import ip_network

from tenon.model.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    endpoint: str
    # In base64.
    ca_bundle: str
    # The service CIDR.
    cidr: str
    kubernetes_version: str
    dns_ip: str

    @property
    def is_ipv6(self) -> bool:
        # The DNS address may be a node-local cache's, so the CIDR is the better witness.
        return ":" in (self.cidr or self.dns_ip)


def dns_address(service_cidr: str) -> str:
    """Where EKS puts the cluster's DNS service: the tenth address of the service CIDR."""
    try:
        return str(ip_network(service_cidr, strict=False)[10])
    except (ValueError, IndexError):
        problem = f"{service_cidr[:60]!r} is not a service CIDR, like 10.100.0.0/16"
        raise InvalidInput(problem, field="--cluster-cidr") from None
