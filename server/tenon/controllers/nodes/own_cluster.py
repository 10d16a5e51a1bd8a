"""Whether the Kubernetes that Tenon talks to is the cluster that its instances join.

In any other cluster every instance seems to lack a Node, so nothing may be ended for that without evidence.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from tenon.kube.client import KubeClient
from tenon.model.cluster import Cluster

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.+?)-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ApiServer:
    """An API server as its clients know it."""

    url: str
    # A digest of each CA that its certificate may come from.
    authorities: frozenset[str]

    @classmethod
    def of_cluster(cls, cluster: Cluster) -> "ApiServer":
        return cls(cluster.endpoint, _digests(base64.b64decode(cluster.ca_bundle)))

    @classmethod
    def of_client(cls, kube: KubeClient) -> "ApiServer":
        return cls(kube.url, _digests(kube.trusted_certificates()))

    @classmethod
    def from_details(cls, details: Mapping[str, str]) -> "ApiServer":
        return cls(details.get("clusterEndpoint", ""), frozenset(details.get("clusterCas", "").split()))

    def to_details(self) -> dict[str, str]:
        return {"clusterEndpoint": self.url, "clusterCas": " ".join(sorted(self.authorities))}

    def is_that_of(self, cluster: "ApiServer") -> bool:
        """A pod reaches its API server at another address, which leaves the CA to tell."""
        if cluster.url and _normalized(self.url) == _normalized(cluster.url):
            return True
        # A client that trusts other CAs too may be talking to one of their servers.
        return bool(self.authorities) and self.authorities <= cluster.authorities


def _digests(pem: bytes) -> frozenset[str]:
    bodies = (b"".join(body.split()) for body in _CERTIFICATE.findall(pem))
    return frozenset(hashlib.sha256(body).hexdigest()[:32] for body in bodies)


def _normalized(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.lower().removesuffix(":443"), parts.path.rstrip("/")


class OwnCluster:
    """Evidence is kept, since a process never changes the cluster that it talks to."""

    def __init__(self, client: ApiServer, *, is_proven: bool = False) -> None:
        self._client, self._is_proven = client, is_proven

    def note_own_node(self) -> None:
        """A Node there has the id of one of the cluster's instances."""
        self._is_proven = True

    def is_proven(self, cluster: Cluster) -> bool:
        self._is_proven = self._is_proven or self._client.is_that_of(ApiServer.of_cluster(cluster))
        return self._is_proven
