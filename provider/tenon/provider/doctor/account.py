"""The caller, the cluster, the read permissions and the spot role."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from botocore import xform_name

from tenon.model import labels
from tenon.model.errors import AccessDenied, InvalidInput, TenonError
from tenon.model.manifests import NodePool
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.classes.iam import find_role_arn
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, Verdict, denied, fail, ok, skip, warn
from tenon.provider.doctor.probes import denial_of

SPOT_ROLE = "AWSServiceRoleForEC2Spot"

_EC2_READS = (
    "DescribeImages",
    "DescribeInstances",
    "DescribeInstanceTypeOfferings",
    "DescribeInstanceTypes",
    "DescribeLaunchTemplates",
    "DescribeSecurityGroups",
    "DescribeSpotPriceHistory",
    "DescribeSubnets",
)


def credentials(clients: Clients) -> Iterator[Finding]:
    try:
        with calling("sts:GetCallerIdentity"):
            caller = clients.sts.get_caller_identity()["Arn"]
    except AccessDenied as error:
        if "awsMessage" in error.details:
            yield replace(denied(error), verdict=Verdict.DOWN)
            return
        problem, _, advice = str(error).rpartition(": ")
        yield Finding(Verdict.DOWN, problem, advice)
    else:
        yield ok(f"{caller} in {clients.region}")


def cluster(cloud: Cloud) -> Iterator[Finding]:
    try:
        cloud.load_cluster()
    except InvalidInput as error:
        problem, _, advice = error.problem.partition("; ")
        yield fail(problem, advice or "check --cluster-name and the region")
    else:
        found = cloud.cluster
        yield ok(f"{found.name}, Kubernetes {found.kubernetes_version}, at {found.endpoint}")


def reads(clients: Clients) -> Iterator[Finding]:
    denials = [
        error
        for name in _EC2_READS
        if (error := denial_of(f"ec2:{name}", partial(getattr(clients.ec2, xform_name(name)), DryRun=True)))
    ]
    yield from map(denied, denials)
    if not denials:
        yield ok(f"all {len(_EC2_READS)} of EC2's Describe actions are allowed")


def prices(cloud: Cloud) -> Iterator[Finding]:
    if cloud.settings.prices is not None:
        yield ok("on-demand prices come from --prices")
        return
    try:
        with calling("pricing:GetProducts"):
            reply = cloud.clients.pricing.get_products(ServiceCode="AmazonEC2", MaxResults=1)
    except AccessDenied as error:
        denial = denied(error)
        yield warn(f"on-demand prices will be estimates: {denial.text}", f"{denial.remedy}, or give --prices")
    except TenonError as error:
        remedy = "open a route to the Pricing API, or give --prices"
        yield warn(f"on-demand prices will be estimates: {str(error).partition(': ')[0]}", remedy)
    else:
        if reply["PriceList"]:
            yield ok("on-demand prices come from the Pricing API")
        else:
            yield warn("on-demand prices will be estimates: the Pricing API lists none", "give --prices")


def spot_role(clients: Clients, pools: Iterable[NodePool]) -> Iterator[Finding]:
    if not any(map(allows_spot, pools)):
        yield skip("no NodePool allows spot")
        return
    if find_role_arn(clients, SPOT_ROLE):
        yield ok(f"{SPOT_ROLE} exists")
        return
    yield fail(
        f"the account lacks {SPOT_ROLE}, so every spot launch fails",
        "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com",
    )


def allows_spot(pool: NodePool) -> bool:
    return all(
        requirement.allows(labels.SPOT)
        for requirement in pool.requirements
        if requirement.key == labels.CAPACITY_TYPE
    )
