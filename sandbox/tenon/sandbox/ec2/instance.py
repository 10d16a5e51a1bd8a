"""An EC2 instance's state, and its DescribeInstances record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tenon.sandbox import seed
from tenon.sandbox.ec2 import details, hardware, tags
from tenon.sandbox.faults import NodeFault
from tenon.sandbox.service import Record

_STATE_CODES = {"running": 16, "shutting-down": 32, "terminated": 48, "stopping": 64, "stopped": 80}
_STATE_REASONS = {
    "Client.UserInitiatedShutdown": "User initiated shutdown",
    "Client.InstanceInitiatedShutdown": "Instance initiated shutdown",
    "Server.SpotInstanceTermination": "Spot instance termination",
    "Client.InvalidKMSKey.InvalidState": "The KMS key provided is in an incorrect state",
}


def state_record(state: str) -> Record:
    return {"Code": _STATE_CODES[state], "Name": state}


@dataclass(frozen=True, slots=True)
class Ec2Instance:
    id: str
    instance_type: str
    zone: str
    capacity_type: str
    state: str
    tags: Mapping[str, str]
    image_id: str
    image_name: str
    architecture: str
    vpc_id: str
    subnet_id: str
    private_ip: str
    security_groups: Mapping[str, str]  # Names by id.
    instance_profile: str | None
    user_data: str
    template_name: str
    template_data: Record  # The LaunchTemplateData that it was launched with.
    client_token: str
    launched_at: datetime
    node_fault: NodeFault | None
    state_reason: str = ""  # The code that says why it stopped or was terminated.
    placement: Record = field(default_factory=dict)
    reservation_id: str = ""  # Of the one that it now runs in.

    @property
    def market(self) -> str:
        """Its InstanceLifecycle. Empty for one on demand, or in an ordinary reservation."""
        named = self.template_data.get("InstanceMarketOptions", {}).get("MarketType", "")
        return "spot" if self.capacity_type == "spot" else str(named).replace("on-demand", "")

    @property
    def is_windows(self) -> bool:
        return self.image_name.startswith("Windows")

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.zone}/{self.id}"

    @property
    def private_dns_name(self) -> str:
        return f"ip-{self.private_ip.replace('.', '-')}.ec2.internal"

    @property
    def enclaves(self) -> bool:
        return bool(self.template_data.get("EnclaveOptions", {}).get("Enabled"))

    @property
    def nested_virtualization(self) -> bool:
        return bool(self.template_data.get("CpuOptions", {}).get("NestedVirtualization") == "enabled")

    def record(self) -> Record:
        data = self.template_data
        cpus = hardware.instance_types()[self.instance_type]["VCpuInfo"]
        record: Record = {
            "InstanceId": self.id,
            "InstanceType": self.instance_type,
            "ImageId": self.image_id,
            "Architecture": self.architecture,
            "State": state_record(self.state),
            "LaunchTime": self.launched_at,
            "ClientToken": self.client_token,
            "Placement": {"AvailabilityZone": self.zone, "Tenancy": "default", **self.placement},
            "Tags": tags.to_list(self.tags),
            "EnclaveOptions": {"Enabled": self.enclaves},
            "CpuOptions": {
                "CoreCount": cpus.get("DefaultCores", cpus["DefaultVCpus"]),
                "ThreadsPerCore": cpus.get("DefaultThreadsPerCore", 1),
                **data.get("CpuOptions", {}),
            },
            "MetadataOptions": data.get("MetadataOptions", {}),
            "Monitoring": {"State": "enabled" if data.get("Monitoring", {}).get("Enabled") else "disabled"},
            "PrivateDnsName": "",
            "SecurityGroups": [],
            **details.platform(self.launched_at),
        }
        if self.market:
            record["InstanceLifecycle"] = self.market
        if self.market == "spot":
            record["SpotInstanceRequestId"] = f"sir-{self.id[-8:]}"
        if wanted := data.get("CapacityReservationSpecification"):
            record["CapacityReservationSpecification"] = wanted
        if self.reservation_id and self.state == "running":
            record["CapacityReservationId"] = self.reservation_id
        if code := self.state_reason:
            words = _STATE_REASONS.get(code, "The instance could not be launched")
            record["StateReason"] = {"Code": code, "Message": f"{code}: {words}"}
        # EC2 forgets where a terminated instance was attached.
        if self.state == "terminated":
            return record
        record |= self._attachments()
        addresses = hardware.instance_types()[self.instance_type]["NetworkInfo"]["Ipv4AddressesPerInterface"]
        return record | {"NetworkInterfaces": [details.primary_interface(record, addresses)]}

    def _attachments(self) -> Record:
        record: Record = {
            "VpcId": self.vpc_id,
            "SubnetId": self.subnet_id,
            "PrivateIpAddress": self.private_ip,
            "PrivateDnsName": self.private_dns_name,
            "SecurityGroups": [
                {"GroupId": id_, "GroupName": name} for id_, name in self.security_groups.items()
            ],
            "BlockDeviceMappings": [
                {
                    "DeviceName": disk.get("DeviceName", ""),
                    "Ebs": {
                        "VolumeId": f"vol-{index:x}{self.id[3:]}",
                        "Status": "attached",
                        "AttachTime": self.launched_at,
                        "DeleteOnTermination": disk.get("Ebs", {}).get("DeleteOnTermination", True),
                    },
                }
                for index, disk in enumerate(self.template_data.get("BlockDeviceMappings", ()))
            ],
        }
        if self.instance_profile:
            arn = f"arn:aws:iam::{seed.ACCOUNT}:instance-profile/{self.instance_profile}"
            record["IamInstanceProfile"] = {"Arn": arn}
        return record
