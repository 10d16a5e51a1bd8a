"""What release 0.1.0 left behind: the files in v0_1_0 were recorded from it and are never edited."""

import json
from pathlib import Path

_FOLDER = Path(__file__).with_name("v0_1_0")

# Its example pools.
POOLS = _FOLDER / "pools"
# What EC2 held, and what the release reported, for instances that it launched from those pools.
INSTANCES = json.loads((_FOLDER / "instances.json").read_text())
# The hashes that it gave the default pool and class with each ending added, in a small and in a large file.
FINAL_BLOCKS = json.loads((_FOLDER / "final_blocks.json").read_text())


def run_instance(sandbox, held):
    """Start an instance as `held` describes it, without Tenon, and return its provider id."""
    tags = [{"Key": key, "Value": value} for key, value in held["tags"].items()]
    market = {"InstanceMarketOptions": {"MarketType": "spot"}} if held["capacityType"] == "spot" else {}
    reply = (
        sandbox.session()
        .client("ec2")
        .run_instances(
            MinCount=1,
            MaxCount=1,
            InstanceType=held["instanceType"],
            ImageId=held["imageId"],
            SubnetId=held["subnetId"],
            SecurityGroupIds=held["securityGroupIds"],
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
            **market,
        )
    )
    return f"aws:///{held['zone']}/{reply['Instances'][0]['InstanceId']}"
