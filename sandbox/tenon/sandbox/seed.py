"""The names and ids of a new sandbox's resources. This module must stay cheap to import."""

import base64
from types import MappingProxyType

ACCOUNT = "123456789012"
REGION = "us-east-1"
SERVICES = ("arc-zonal-shift", "ec2", "eks", "iam", "pricing", "sqs", "ssm", "sts")
ZONE_IDS = MappingProxyType(
    {f"{REGION}{letter}": f"use1-az{number}" for letter, number in zip("abcdef", "612435", strict=True)}
)
ZONES = tuple(ZONE_IDS)[:3]  # Those with a subnet.
VPC = "vpc-05a4db0c5a4db0c5a"
DISCOVERY_TAGS = MappingProxyType({"karpenter.sh/discovery": "sandbox"})

CLUSTER = "sandbox"
KUBERNETES_VERSION = "1.34"
CLUSTER_ENDPOINT = "https://sandbox.eks.invalid"
CLUSTER_CA = base64.b64encode(
    b"-----BEGIN CERTIFICATE-----\nc2FuZGJveA==\n-----END CERTIFICATE-----\n"
).decode()
SERVICE_CIDR = "172.20.0.0/16"

ROLE = "sandbox-node"
INSTANCE_PROFILE = "sandbox-node"
SPOT_ROLE = "AWSServiceRoleForEC2Spot"

QUEUE = "sandbox"
SPOT_SHARE = 0.35
