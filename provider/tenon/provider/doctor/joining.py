"""Whether a class's node role may join the cluster."""

from collections.abc import Callable, Iterator
from typing import Any

from tenon.model.manifests import NodeClass
from tenon.provider.aws.errors import calling
from tenon.provider.classes.iam import find_profile, find_role_arn
from tenon.provider.classes.profiles import bare_name
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, fail, ok, skip

# The groups that aws-auth gives each role ARN. None if it cannot be read.
AwsAuth = Callable[[], dict[str, list[str]] | None]


def node_role(cloud: Cloud, node_class: NodeClass, aws_auth: AwsAuth) -> Iterator[Finding]:
    role, mode = _role_arn(cloud, node_class), _authentication_mode(cloud)
    if not role:
        yield fail("its instance profile holds no role", "run `aws iam add-role-to-instance-profile`")
        return
    if not mode:
        yield skip("the cluster is not an EKS one, so who may join it is unknown")
        return
    wanted = "EC2_WINDOWS" if node_class.family.is_windows else "EC2_LINUX"
    entry = f"--cluster-name {cloud.cluster.name} --principal-arn {role}"
    create = f"aws eks create-access-entry {entry} --type {wanted}"
    # An entry hides whatever aws-auth says of the same role.
    found = _entry_type(cloud, role) if mode != "CONFIG_MAP" else ""
    if found in (wanted, "EC2_WINDOWS"):
        yield ok(f"{bare_name(role)} may join, by an access entry")
    elif found:
        problem = (
            f"the access entry of {bare_name(role)} is of type {found}, with which these nodes cannot join"
        )
        yield fail(problem, f"aws eks delete-access-entry {entry} && {create}")
    elif mode == "API":
        yield fail(f"{bare_name(role)} has no access entry, so its nodes cannot join", create)
    else:
        yield _by_aws_auth(role, aws_auth(), "" if mode == "CONFIG_MAP" else f"; or: {create}")


def _by_aws_auth(role: str, mapped: dict[str, list[str]] | None, otherwise: str) -> Finding:
    name = bare_name(role)
    if mapped is None:
        remedy = "give a --kubeconfig that may get the ConfigMap kube-system/aws-auth"
        return skip(f"{name} has no access entry, and aws-auth could not be read", remedy)
    # aws-auth knows a role without its path.
    arn = f"{role.partition(':role/')[0]}:role/{name}"
    if "system:nodes" in mapped.get(arn, ()):
        return ok(f"{name} may join, by aws-auth")
    remedy = f"add {arn} to mapRoles in kube-system/aws-auth, with system:bootstrappers and system:nodes"
    return fail(f"neither an access entry nor aws-auth lets {name} join", remedy + otherwise)


def _role_arn(cloud: Cloud, node_class: NodeClass) -> str:
    resolved = cloud.resolver.resolve(node_class)
    if resolved.role:
        return find_role_arn(cloud.clients, bare_name(resolved.role))
    profile = find_profile(cloud.clients, bare_name(resolved.instance_profile))
    return profile.role_arn if profile else ""


def _authentication_mode(cloud: Cloud) -> str:
    with calling("eks:DescribeCluster", ignore="ResourceNotFoundException"):
        raw: Any = cloud.clients.eks.describe_cluster(name=cloud.cluster.name)["cluster"]
        return str(raw.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP"))
    return ""


def _entry_type(cloud: Cloud, role: str) -> str:
    eks, cluster = cloud.clients.eks, cloud.cluster.name
    # An entry that is missing has no ARN for a policy to allow, so it is looked for in the list.
    with calling("eks:ListAccessEntries"):
        pages = eks.get_paginator("list_access_entries").paginate(clusterName=cluster)
        if not any(role in page["accessEntries"] for page in pages):
            return ""
    with calling("eks:DescribeAccessEntry"):
        return eks.describe_access_entry(clusterName=cluster, principalArn=role)["accessEntry"]["type"]
