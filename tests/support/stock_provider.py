"""Instances, NodeClaims and classes as Karpenter's own AWS provider leaves them."""

from tenon.kube.manifests import PROVIDER_FINALIZER
from tenon.model import labels
from tenon.sandbox import seed
from tests.sandbox.user_data import al2023

HASH, HASH_VERSION = "karpenter.k8s.aws/ec2nodeclass-hash", "karpenter.k8s.aws/ec2nodeclass-hash-version"
STAMP = {HASH: "1234", HASH_VERSION: "v5"}
ZONE, TYPE = "us-east-1a", "m5.large"
TAINT = {"key": "team", "value": "web", "effect": "PreferNoSchedule"}


def held(node_class):
    return node_class | {
        "metadata": node_class["metadata"] | {"finalizers": [PROVIDER_FINALIZER], "annotations": STAMP}
    }


def image(session, release="recommended"):
    path = f"/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/{release}/image_id"
    return session.client("ssm").get_parameter(Name=path)["Parameter"]["Value"]


def launch(session, pool="default", node_class="default", *, tags=None, **fields):
    """Return the instance's id. `fields` are RunInstances'."""
    ec2, discovery = session.client("ec2"), [{"Name": "tag-key", "Values": list(seed.DISCOVERY_TAGS)}]
    subnets = ec2.describe_subnets(Filters=discovery)["Subnets"]
    groups = ec2.describe_security_groups(Filters=discovery)["SecurityGroups"]
    own = {
        f"kubernetes.io/cluster/{seed.CLUSTER}": "owned",
        "eks:eks-cluster-name": seed.CLUSTER,
        labels.NODE_POOL: pool,
        labels.NODE_CLASS: node_class,
    }
    listed = [{"Key": key, "Value": value} for key, value in (own | (tags or {})).items()]
    request = {
        "ImageId": image(session),
        "InstanceType": TYPE,
        "SubnetId": next(subnet["SubnetId"] for subnet in subnets if subnet["AvailabilityZone"] == ZONE),
        "SecurityGroupIds": [group["GroupId"] for group in groups],
        "IamInstanceProfile": {"Name": seed.INSTANCE_PROFILE},
        "UserData": al2023(),
        "TagSpecifications": [{"ResourceType": "instance", "Tags": listed}],
    }
    return ec2.run_instances(MinCount=1, MaxCount=1, **request | fields)["Instances"][0]["InstanceId"]


def condition(kind, reason=None):
    since = "2025-01-01T00:00:00Z"
    return {
        "type": kind,
        "status": "True",
        "reason": reason or kind,
        "message": "",
        "lastTransitionTime": since,
    }


def claim_for(instance_id, pool="default", node_class="default", *, drifted=None, stamp=STAMP):
    own_labels = {
        labels.NODE_POOL: pool,
        labels.NODE_CLASS: node_class,
        labels.INSTANCE_TYPE: TYPE,
        labels.ZONE: ZONE,
        labels.CAPACITY_TYPE: "on-demand",
        "team": "web",
    }
    conditions = [condition(kind) for kind in ("Launched", "Registered", "Initialized")]
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": f"{pool}-{instance_id[-5:]}", "labels": own_labels, "annotations": stamp},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": node_class},
            "requirements": [],
            "taints": [TAINT],
        },
        "status": {
            "providerID": f"aws:///{ZONE}/{instance_id}",
            "conditions": conditions + ([condition("Drifted", drifted)] if drifted else []),
        },
    }


def deployment(name, image, *args, replicas=1):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {
            "schedulerName": "none",
            "containers": [{"name": "main", "image": image, "args": list(args)}],
        },
    }
    return {
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }
