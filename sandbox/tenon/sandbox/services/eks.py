"""The EKS API, for the sandbox's one cluster and its access entries."""

from tenon.sandbox import seed
from tenon.sandbox.service import AwsError, Record, action
from tenon.sandbox.services.iam import role_arn

CLUSTER_ARN = f"arn:aws:eks:{seed.REGION}:{seed.ACCOUNT}:cluster/{seed.CLUSTER}"


class Eks:
    def __init__(self) -> None:
        self._version = seed.KUBERNETES_VERSION
        self.has_zonal_shift = True
        self._entries: dict[str, Record] = {}
        self.create_access_entry(
            {"clusterName": seed.CLUSTER, "principalArn": role_arn(seed.ROLE), "type": "EC2_LINUX"}
        )

    @action
    def describe_cluster(self, params: Record) -> Record:
        _check_cluster(params)
        return {
            "cluster": {
                "name": seed.CLUSTER,
                "arn": CLUSTER_ARN,
                "status": "ACTIVE",
                "version": self._version,
                "endpoint": seed.CLUSTER_ENDPOINT,
                "certificateAuthority": {"data": seed.CLUSTER_CA},
                "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": seed.SERVICE_CIDR},
                "resourcesVpcConfig": {"vpcId": seed.VPC},
                "accessConfig": {"authenticationMode": "API"},
                "zonalShiftConfig": {"enabled": self.has_zonal_shift},
            }
        }

    @action
    def update_cluster_version(self, params: Record) -> Record:
        """Takes effect at once."""
        _check_cluster(params)
        self._version = params["version"]
        return {"update": {"type": "VersionUpdate", "status": "Successful"}}

    @action
    def update_cluster_config(self, params: Record) -> Record:
        _check_cluster(params)
        if "zonalShiftConfig" not in params:
            raise AwsError("NotImplemented", "The sandbox can update only zonalShiftConfig.", 501)
        self.has_zonal_shift = bool(params["zonalShiftConfig"].get("enabled"))
        return {"update": {"type": "ZonalShiftConfigUpdate", "status": "Successful"}}

    @action
    def list_access_entries(self, params: Record) -> Record:
        _check_cluster(params)
        return {"accessEntries": list(self._entries)}

    @action
    def describe_access_entry(self, params: Record) -> Record:
        return {"accessEntry": self._entry(params)}

    @action
    def create_access_entry(self, params: Record) -> Record:
        _check_cluster(params)
        principal = params["principalArn"]
        if principal in self._entries:
            raise AwsError("ResourceInUseException", "The access entry already exists.", 409)
        self._entries[principal] = {
            "clusterName": seed.CLUSTER,
            "principalArn": principal,
            "type": params.get("type", "STANDARD"),
        }
        return self.describe_access_entry(params)

    @action
    def delete_access_entry(self, params: Record) -> Record:
        del self._entries[self._entry(params)["principalArn"]]
        return {}

    def _entry(self, params: Record) -> Record:
        _check_cluster(params)
        if params["principalArn"] not in self._entries:
            raise AwsError("ResourceNotFoundException", "The specified principalArn could not be found.", 404)
        return self._entries[params["principalArn"]]


def _check_cluster(params: Record) -> None:
    name = params.get("clusterName") or params["name"]
    if name != seed.CLUSTER:
        raise AwsError("ResourceNotFoundException", f"No cluster found for name: {name}.", 404)
