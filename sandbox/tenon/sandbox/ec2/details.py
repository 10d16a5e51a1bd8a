"""The parts of an instance's DescribeInstances record that give it the size of a real one."""

from datetime import datetime

from tenon.sandbox import seed
from tenon.sandbox.service import Record


def platform(launched_at: datetime) -> Record:
    return {
        "AmiLaunchIndex": 0,
        "ProductCodes": [],
        "PublicDnsName": "",
        "RootDeviceType": "ebs",
        "RootDeviceName": "/dev/xvda",
        "VirtualizationType": "hvm",
        "Hypervisor": "xen",
        "EbsOptimized": False,
        "EnaSupport": True,
        "CapacityReservationSpecification": {"CapacityReservationPreference": "open"},
        "HibernationOptions": {"Configured": False},
        "BootMode": "uefi-preferred",
        "CurrentInstanceBootMode": "uefi",
        "PlatformDetails": "Linux/UNIX",
        "UsageOperation": "RunInstances",
        "UsageOperationUpdateTime": launched_at,
        "PrivateDnsNameOptions": {
            "HostnameType": "ip-name",
            "EnableResourceNameDnsARecord": False,
            "EnableResourceNameDnsAAAARecord": False,
        },
        "MaintenanceOptions": {"AutoRecovery": "default"},
    }


def primary_interface(instance: Record, addresses: int) -> Record:
    """The interface of an instance with this record, once the VPC CNI has given it all its `addresses`."""
    serial = instance["InstanceId"][2:]
    own = {key: instance[key] for key in ("PrivateIpAddress", "PrivateDnsName")}
    # The pods' addresses are from outside the VPC, so the subnet's count is untouched.
    block = f"100.64.{int(serial[-2:], 16)}"
    for_pods = [
        {
            "Primary": False,
            "PrivateIpAddress": f"{block}.{host}",
            "PrivateDnsName": f"ip-{block.replace('.', '-')}-{host}.ec2.internal",
        }
        for host in range(1, addresses)
    ]
    return {
        "NetworkInterfaceId": f"eni-{serial}",
        "SubnetId": instance["SubnetId"],
        "VpcId": instance["VpcId"],
        "Description": "",
        "OwnerId": seed.ACCOUNT,
        "Status": "in-use",
        "MacAddress": bytes.fromhex("02" + serial[-10:].zfill(10)).hex(":"),
        **own,
        "SourceDestCheck": True,
        "Groups": instance["SecurityGroups"],
        "Attachment": {
            "AttachmentId": f"eni-attach-{serial}",
            "DeviceIndex": 0,
            "NetworkCardIndex": 0,
            "Status": "attached",
            "AttachTime": instance["LaunchTime"],
            "DeleteOnTermination": True,
        },
        "PrivateIpAddresses": [{"Primary": True, **own}, *for_pods],
        "Ipv6Addresses": [],
        "InterfaceType": "interface",
    }
