"""What nodes need to join the cluster: as the user gave it, and from EKS where they did not."""

from dataclasses import replace

from tenon.model.cluster import Cluster, dns_address
from tenon.model.errors import AwsRefused, InvalidInput
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling


def needs_eks(given: Cluster) -> bool:
    return not (given.endpoint and given.ca_bundle and given.cidr and given.kubernetes_version)


def complete_cluster(clients: Clients, given: Cluster) -> Cluster:
    """Fill the empty fields of `given`."""
    cluster = given
    if needs_eks(given):
        cluster = _filled_from_eks(clients, given)
    needed = {
        "--cluster-endpoint": cluster.endpoint,
        "--cluster-ca-bundle": cluster.ca_bundle,
        "--cluster-cidr": cluster.cidr,
        "--kubernetes-version": cluster.kubernetes_version,
    }
    if missing := [flag for flag, value in needed.items() if not value]:
        raise InvalidInput(
            f"EKS does not yet say all about cluster {given.name!r}; give {', '.join(missing)}"
        )
    return replace(cluster, dns_ip=cluster.dns_ip or dns_address(cluster.cidr))


def read_version(clients: Clients, cluster: Cluster) -> str:
    """The control plane's Kubernetes version, as EKS has it now."""
    with calling("eks:DescribeCluster"):
        return clients.eks.describe_cluster(name=cluster.name)["cluster"].get("version", "")


def _filled_from_eks(clients: Clients, given: Cluster) -> Cluster:
    try:
        with calling("eks:DescribeCluster"):
            raw = clients.eks.describe_cluster(name=given.name)["cluster"]
    except AwsRefused as error:
        raise InvalidInput(
            f"EKS in {clients.region} does not know {given.name!r} ({error.code}); check the name, or give "
            "--cluster-endpoint, --cluster-ca-bundle, --cluster-cidr and --kubernetes-version",
            field="--cluster-name",
        ) from error
    network = raw.get("kubernetesNetworkConfig", {})
    return replace(
        given,
        endpoint=given.endpoint or raw.get("endpoint", ""),
        ca_bundle=given.ca_bundle or raw.get("certificateAuthority", {}).get("data", ""),
        cidr=given.cidr or network.get("serviceIpv6Cidr") or network.get("serviceIpv4Cidr", ""),
        kubernetes_version=given.kubernetes_version or raw.get("version", ""),
    )
