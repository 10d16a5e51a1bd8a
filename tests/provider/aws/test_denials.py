"""A denial keeps AWS's words, and its advice is for the policy that they name."""

import pytest

from tenon.model.errors import AccessDenied, AwsRefused, NodeClassNotReady
from tenon.provider.aws.errors import error_for
from tests.server.doctor.clinic import Clinic
from tests.support.cloud import World

CALLER = f"arn:aws:sts::123456789012:assumed-role/{'a-long-role-name-' * 4}/botocore-session-1700000000"
BLOB = "Zm9v" * 200
UNSHARED = "Not authorized for images: [ami-0123456789abcdef0]"
CAUSES = [
    pytest.param("with an explicit deny in a service control policy", "organization", id="an SCP denies"),
    pytest.param("because no service control policy allows the action", "organization", id="no SCP allows"),
    pytest.param("because no permissions boundary allows the action", "boundary of", id="a boundary"),
    pytest.param("with an explicit deny in a VPC endpoint policy", "endpoint", id="an endpoint's policy"),
    pytest.param("with an explicit deny in an identity-based policy", "explicit Deny", id="a Deny"),
]


def denial(cause):
    return (
        f"You are not authorized to perform this operation. User: {CALLER} is not authorized to perform: "
        f"ec2:RunInstances on resource: arn:aws:ec2:us-east-1:123456789012:instance/* {cause}. "
        f"Encoded authorization failure message: {BLOB}"
    )


def of_the_call(faults, code, message):
    faults.fail("ec2:CreateFleet", code, message=message)


def in_the_fleet(faults, code, message):
    faults.no_capacity(code=code, message=message)


@pytest.mark.parametrize("refuse", [of_the_call, in_the_fleet])
@pytest.mark.parametrize(("cause", "advice"), CAUSES)
def test_a_denied_launch_names_the_policy_at_fault(refuse, cause, advice):
    world = World(families=("m5",))
    refuse(world.aws.faults, "UnauthorizedOperation", denial(cause))
    with pytest.raises(AccessDenied) as caught:
        world.create(selector="node.kubernetes.io/instance-type=m5.large")
    own_words, _, said = str(caught.value).partition("AWS said: ")
    assert advice in own_words
    assert "IAM policy of Tenon's role" not in own_words
    assert CALLER in said
    assert said.endswith(f"{cause}.")


@pytest.mark.parametrize("refuse", [of_the_call, in_the_fleet])
def test_an_unshared_image_is_the_classs_fault(refuse):
    world = World(families=("m5",))
    refuse(world.aws.faults, "AuthFailure", UNSHARED)
    with pytest.raises(NodeClassNotReady, match=r"^EC2NodeClass/default: spec\.amiSelectorTerms") as caught:
        world.create(selector="node.kubernetes.io/instance-type=m5.large")
    assert UNSHARED in str(caught.value)
    assert "credentials" not in str(caught.value)


@pytest.mark.parametrize(
    ("code", "message", "kind", "told"),
    [
        pytest.param(
            "AccessDenied",
            denial("because no identity-based policy allows the action"),
            AccessDenied,
            "IAM policy of Tenon's role",
            id="a missing Allow",
        ),
        pytest.param(
            "AccessDenied",
            "Not authorized to perform sts:AssumeRoleWithWebIdentity",
            AccessDenied,
            "trust policy",
            id="a role that cannot be assumed",
        ),
        pytest.param("AuthFailure", "Not valid credentials", AccessDenied, "AWS_PROFILE", id="credentials"),
        pytest.param("RequestExpired", f"Too late. {BLOB[:40]}", AccessDenied, "clock", id="a wrong clock"),
        pytest.param("AuthFailure", "Not authorized for snap-1", AwsRefused, "snap-1", id="a snapshot"),
        pytest.param("InvalidUserData", f"Bad: {BLOB}", AwsRefused, "Bad: ...", id="quoted user data"),
    ],
)
def test_other_refusals_keep_their_own_advice_and_no_blob(code, message, kind, told):
    error = error_for("ec2:CreateFleet", code, message)
    assert type(error) is kind
    assert told in str(error)
    assert BLOB[:40] not in f"{error} {error.details}"


@pytest.mark.parametrize(
    "action", ["ec2:RunInstances", "ec2:DescribeSubnets", "sqs:DeleteMessage", "ssm:GetParameter"]
)
def test_doctor_gives_the_same_advice(action):
    clinic = Clinic()
    clinic.aws.faults.deny(action, denial("with an explicit deny in a service control policy"))
    (finding,) = clinic.examine()
    problem, _, remedy = finding.partition(" -> ")
    assert "explicit deny in a service control policy" in problem
    assert "organization" in remedy
    assert "tenon.yaml" not in remedy


def test_doctor_blames_the_class_for_an_unshared_image():
    clinic = Clinic()
    clinic.aws.faults.fail("ec2:RunInstances", "AuthFailure", message=UNSHARED)
    (finding,) = clinic.examine()
    assert finding.startswith("FAIL NodePool/default: spec.amiSelectorTerms")
    assert UNSHARED in finding
