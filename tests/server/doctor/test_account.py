"""Each fault in the account or the manifests shows once, with its remedy."""

from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from tenon.provider.aws import impatience
from tenon.sandbox import seed
from tenon.sandbox.services.iam import role_arn
from tests.server.doctor.clinic import QUEUE_URL, Clinic
from tests.support.manifests import pool_manifest, requirement
from tests.support.server import tenon

NOWHERE = [{"tags": {"karpenter.sh/discovery": "elsewhere"}}]
ENTRY = {"clusterName": seed.CLUSTER, "principalArn": role_arn(seed.ROLE)}


def case(name, harm, finding):
    return pytest.param(harm, finding, id=name)


def denying(action, finding):
    def harm(clinic):
        clinic.launch()
        clinic.aws.faults.deny(action)

    return case(f"{action} is denied", harm, finding)


def with_class(**spec):
    return lambda clinic: clinic.use_class(**spec)


def with_queue(**attributes):
    return lambda clinic: clinic.client("sqs").set_queue_attributes(QueueUrl=QUEUE_URL, Attributes=attributes)


def with_pool(**fields):
    return lambda clinic: clinic.objects.append(pool_manifest("second", **fields))


def standard_entry(clinic):
    clinic.client("eks").delete_access_entry(**ENTRY)
    clinic.client("eks").create_access_entry(**ENTRY)


def empty_profile(clinic):
    clinic.client("iam").create_instance_profile(InstanceProfileName="empty")
    clinic.use_class(role=None, instanceProfile="empty")


def karpenters_instance(clinic):
    tags = {"karpenter.sh/nodepool": "theirs", f"kubernetes.io/cluster/{seed.CLUSTER}": "owned"}
    clinic.client("ec2").run_instances(
        ImageId=clinic.launch().image_id,
        InstanceType="m5.large",
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
        ],
    )


def full_subnet(clinic):
    clinic.rewrite(
        "ec2.DescribeSubnets", lambda r: r.get("Subnets", [{}])[0].update(AvailableIpAddressCount=3)
    )


FAULTS = [
    case(
        "expired credentials",
        lambda c: c.aws.faults.fail("sts:*", "ExpiredToken"),
        "DOWN credentials: AWS rejected the credentials (ExpiredToken), saying * -> set AWS_PROFILE*",
    ),
    case(
        "unknown cluster",
        lambda c: setattr(c, "cluster", replace(c.cluster, name="typo")),
        "FAIL cluster: *does not know 'typo'* -> check the name*",
    ),
    denying(
        "eks:DescribeCluster",
        "FAIL cluster: AWS denied eks:DescribeCluster;* -> allow eks:Describe*",
    ),
    denying("ec2:DescribeSubnets", "FAIL permissions: AWS denied ec2:DescribeSubnets;* -> allow*"),
    denying("ec2:TerminateInstances", "FAIL permissions: AWS denied ec2:TerminateInstances* -> allow*"),
    denying("ec2:DeleteLaunchTemplate", "FAIL permissions: AWS denied ec2:DeleteLaunchTemplate* -> allow*"),
    denying(
        "ec2:CreateLaunchTemplate", "FAIL NodePool/default: AWS denied ec2:CreateLaunchTemplate* -> allow*"
    ),
    denying("ec2:CreateFleet", "FAIL NodePool/default: AWS denied ec2:CreateFleet* -> allow*"),
    denying("iam:PassRole", "FAIL NodePool/default: AWS denied *iam:PassRole* -> allow*"),
    denying("ssm:GetParameter", "FAIL EC2NodeClass/default: AWS denied ssm:GetParameter;* -> allow*"),
    denying("pricing:GetProducts", "warn prices: *estimates* -> *--prices"),
    case(
        "the Pricing API lists nothing",
        lambda c: c.rewrite("pricing.GetProducts", lambda reply: reply.update(PriceList=[])),
        "warn prices: *estimates*lists none -> give --prices",
    ),
    denying("sqs:ReceiveMessage", "FAIL queue: AWS denied sqs:ReceiveMessage;* -> allow*"),
    denying("sqs:DeleteMessage", "FAIL queue: AWS denied sqs:DeleteMessage;* -> allow*"),
    denying("sqs:ChangeMessageVisibility", "FAIL queue: AWS denied sqs:ChangeMessageVisibility;* -> allow*"),
    case(
        "EC2 refuses a value",
        lambda c: c.aws.faults.fail("ec2:RunInstances", "InvalidBlockDeviceMapping"),
        "warn NodePool/default: *InvalidBlockDeviceMapping* -> check the fields*",
    ),
    case(
        "no subnet",
        with_class(subnetSelectorTerms=NOWHERE),
        "FAIL *: spec.subnetSelectorTerms* -> tag the subnets*",
    ),
    case(
        "no group",
        with_class(securityGroupSelectorTerms=NOWHERE),
        "FAIL *: spec.security* -> tag the groups*",
    ),
    case(
        "no image",
        with_class(amiFamily="AL2023", amiSelectorTerms=NOWHERE),
        "FAIL *: spec.amiSelectorTerms* -> use an alias*",
    ),
    case("no role", with_class(role="typo"), "FAIL *: spec.role*'typo' -> name the NodeRoleName*"),
    case(
        "no profile",
        with_class(role=None, instanceProfile="typo"),
        "FAIL *'typo' -> name an existing profile*",
    ),
    case("a profile without a role", empty_profile, "FAIL *holds no role -> *add-role-to-instance-profile*"),
    case("a subnet that is nearly full", full_subnet, "warn *has 3 free addresses -> select a larger*"),
    case("no pool", lambda c: c.objects.pop(0), "warn manifests: * -> *-f"),
    case("a pool without a class", with_pool(node_class="typo"), "FAIL NodePool/second: *'typo' -> add it*"),
    case(
        "a pool that no type meets",
        with_pool(requirements=[requirement("karpenter.k8s.aws/instance-family", "m99")]),
        "FAIL NodePool/second: *m99* -> *tenon instance-types*",
    ),
    case(
        "no access entry",
        lambda c: c.client("eks").delete_access_entry(**ENTRY),
        "FAIL *no access entry* -> aws eks create-access-entry *role/sandbox-node --type EC2_LINUX",
    ),
    case("an access entry for people", standard_entry, "FAIL *STANDARD* -> aws eks delete-access-entry*"),
    case(
        "a Linux access entry for Windows",
        with_class(alias="windows2022@latest"),
        "FAIL *EC2_LINUX* -> *--type EC2_WINDOWS",
    ),
    case(
        "no spot role",
        lambda c: c.client("iam").delete_role(RoleName=seed.SPOT_ROLE),
        "FAIL spot: * -> aws iam create-service-linked-role*",
    ),
    case(
        "a role from before status checks",
        lambda c: c.aws.faults.deny("ec2:DescribeInstanceStatus"),
        "warn status: *go unnoticed* -> allow ec2:DescribeInstanceStatus*",
    ),
    case(
        "a role from before zonal shifts",
        lambda c: c.aws.faults.deny("arc-zonal-shift:*"),
        "warn zones: *shifted zone* -> allow arc-zonal-shift:GetManagedResource*",
    ),
    case(
        "a zone is shifted", lambda c: c.aws.shift_zone("us-east-1a"), "warn zones: *closed use1-az6 -> wait*"
    ),
    case(
        "a role from before placement scores",
        lambda c: c.aws.faults.deny("ec2:GetSpotPlacementScores"),
        "warn steering: * -> allow ec2:GetSpotPlacementScores*",
    ),
    case("no queue is given", lambda c: c.options.clear(), "warn queue: * -> *--interruption-queue"),
    case(
        "the queue is missing",
        lambda c: c.options.update(interruption_queue="typo"),
        "FAIL queue: *'typo'* -> check --interruption-queue*",
    ),
    case(
        "Karpenter's short retention",
        with_queue(MessageRetentionPeriod="300"),
        "FAIL queue: *300 s* -> *MessageRetentionPeriod=1209600",
    ),
    case("no queue policy", with_queue(Policy=""), "warn queue: *EventBridge* -> deploy*"),
    case(
        "AWS's own key",
        with_queue(KmsMasterKeyId="alias/aws/sqs"),
        "FAIL queue: * -> *SqsManagedSseEnabled=true",
    ),
    case(
        "a dead-letter queue",
        with_queue(RedrivePolicy="{}"),
        "warn queue: *dead-letter* -> *RedrivePolicy=''",
    ),
    case("Karpenter's instances", karpenters_instance, "warn overlap: Karpenter has * -> give each its own*"),
    case(
        "a termination handler's tag",
        with_class(tags={"aws-node-termination-handler/managed": "true"}),
        "warn overlap: EC2NodeClass/default * -> remove *",
    ),
]


@pytest.mark.parametrize(("harm", "finding"), FAULTS)
def test_a_fault_is_found_once_and_comes_with_its_remedy(harm, finding):
    clinic = Clinic()
    harm(clinic)
    found = clinic.examine()
    assert len(found) == 1 and fnmatchcase(found[0], finding), found


def test_a_healthy_account_has_no_fault_and_is_left_as_it_was():
    clinic = Clinic()
    assert clinic.examine() == []
    assert (clinic.aws.instances(), clinic.aws.calls["iam:CreateInstanceProfile"]) == ([], 0)
    assert clinic.client("ec2").describe_launch_templates()["LaunchTemplates"] == []

    clinic.aws.interrupt("spot-interruption", clinic.launch().id)
    before = clinic.aws.instances()
    assert clinic.examine(("skip", "warn", "FAIL", "DOWN")) == [
        "skip kubernetes: Tenon has no access -> give --kubeconfig or --in-cluster to check it"
    ]
    assert (clinic.aws.instances(), clinic.aws.queue_depth()) == (before, (1, 0))
    assert clinic.client("ec2").describe_launch_templates()["LaunchTemplates"]


def test_no_route_to_iam_is_no_fault_for_a_class_with_its_own_profile(monkeypatch):
    monkeypatch.setattr(impatience, "PATIENCE_SECONDS", 0.2)
    clinic = Clinic()
    clinic.use_class(role=None, instanceProfile=seed.INSTANCE_PROFILE)
    clinic.aws.faults.hang("iam:*")
    found = clinic.examine(("skip", "warn", "FAIL", "DOWN"))
    clinic.aws.close()
    assert {line.partition(" ")[0] for line in found} == {"skip"}
    assert any("iam:GetInstanceProfile got no answer" in line for line in found)


def test_what_the_options_do_not_call_for_is_no_fault():
    clinic = Clinic()
    clinic.client("iam").delete_role(RoleName=seed.SPOT_ROLE)
    clinic.objects[0] = pool_manifest(
        requirements=[requirement("karpenter.sh/capacity-type", "on-demand")], limits={"cpu": 0}
    )
    assert clinic.examine() == []
    clinic.aws.faults.deny("ec2:Create*")
    clinic.options = {"read_only": True}
    assert clinic.examine() == []


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        pytest.param(["--sandbox"], 0, "ok    NodePool/default", id="healthy"),
        pytest.param(["--sandbox", "--interruption-queue", "typo"], 1, "FAIL  queue", id="a check fails"),
        pytest.param([], 2, "--cluster-name", id="bad usage"),
    ],
)
def test_the_exit_status_tells_the_outcome(arguments, status, shown):
    result = tenon("doctor", *arguments)
    assert (result.returncode, shown in result.stdout + result.stderr) == (status, True), result


def test_without_credentials_the_exit_status_is_3():
    unset = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    result = tenon("doctor", "--cluster-name", "prod", environment=unset)
    assert (result.returncode, result.stdout.partition(":")[0]) == (3, "DOWN  credentials"), result


def test_a_static_pool_that_could_not_roll_or_shrink_is_warned_of():
    clinic = Clinic()
    clinic.objects[0]["spec"] |= {"replicas": 2, "limits": {"nodes": 2}}
    rolling, shrinking = (line for line in clinic.examine() if "static pools" in line)
    assert "no room for a replacement" in rolling
    assert "not shrink" in shrinking
