from contextlib import suppress

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ReadTimeoutError

from tenon.sandbox import seed
from tenon.sandbox.aws import Sandbox
from tenon.sandbox.calls import PERMISSIONS_FILE
from tests.sandbox.account import Account, error_codes, refused, tagged


@pytest.mark.parametrize(
    ("inject", "code"),
    [
        pytest.param(lambda faults: faults.throttle("ec2:Create*"), "RequestLimitExceeded", id="throttled"),
        pytest.param(lambda faults: faults.outage("ec2"), "ServiceUnavailable", id="an outage"),
        pytest.param(
            lambda faults: faults.fail("*", "PendingVerification"), "PendingVerification", id="any code"
        ),
        pytest.param(lambda faults: faults.deny("ec2:CreateFleet"), "UnauthorizedOperation", id="denied"),
        pytest.param(
            lambda faults: faults.deny("iam:PassRole"), "UnauthorizedOperation", id="an implied action denied"
        ),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True], ids=["for real", "as a dry run"])
def test_a_refused_call_takes_no_effect_and_keeps_its_token(aws, inject, code, dry_run):
    request = aws.request(ClientToken="once")
    inject(aws.faults)
    with refused(code):
        aws.ec2.create_fleet(**request, DryRun=dry_run)
    assert aws.sandbox.instances() == []

    aws.faults.clear()
    assert len(aws.ec2.create_fleet(**request)["Instances"]) == 1


def test_a_fault_ends_after_its_count_and_spares_other_actions(aws):
    aws.faults.throttle("ec2:DescribeInstances", count=2)
    aws.ec2.describe_subnets()
    for _ in range(2):
        with refused("RequestLimitExceeded"):
            aws.listed()
    assert (aws.listed(), aws.faults.active(), aws.sandbox.calls["ec2:DescribeInstances"]) == ([], (), 3)


def test_a_fault_strikes_its_share_of_calls(aws):
    aws.faults.throttle(share=0.2)
    answered = 0
    for _ in range(200):
        with suppress(ClientError):
            aws.listed()
            answered += 1
    assert 145 <= answered <= 175


def test_a_lost_reply_has_still_launched(aws):
    request = aws.request()
    aws.faults.lose_replies("ec2:CreateFleet")
    with pytest.raises(ReadTimeoutError):
        aws.ec2.create_fleet(**request)
    assert len(aws.sandbox.instances()) == 1


def test_botocore_retries_through_faults_with_one_token(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    aws = Account(Sandbox())
    request = aws.request()
    aws.faults.throttle(count=1)
    aws.faults.lose_replies(count=1)
    fleet = aws.sandbox.session().client("ec2").create_fleet(**request)

    assert fleet["Instances"][0]["InstanceIds"] == [instance.id for instance in aws.sandbox.instances()]
    assert aws.sandbox.calls["ec2:CreateFleet"] == 3


def test_under_lag_a_new_instance_is_unknown_to_every_call_for_a_while(aws):
    template = aws.template()
    aws.faults.lag_reads(1000)
    ids = [aws.launch(template=template)]

    assert aws.listed() == []
    for call in (aws.ec2.describe_instances, aws.ec2.terminate_instances):
        with refused("InvalidInstanceID.NotFound"):
            call(InstanceIds=ids)
    aws.clock.advance(1000)
    assert [instance["InstanceId"] for instance in aws.listed()] == ids


def test_under_lag_a_new_template_cannot_be_launched_yet(aws):
    aws.faults.lag_reads(1000)
    request = aws.request()
    with refused("InvalidLaunchTemplateName.NotFoundException"):
        aws.ec2.create_fleet(**request)
    aws.clock.advance(1000)
    assert aws.ec2.create_fleet(**request)["Instances"]


def test_under_lag_ec2_learns_late_of_a_new_profile(aws):
    request = aws.request(template=aws.template(IamInstanceProfile={"Name": "new"}))
    aws.faults.lag_reads(1000)
    aws.client("iam").create_instance_profile(InstanceProfileName="new")
    aws.client("iam").add_role_to_instance_profile(InstanceProfileName="new", RoleName=seed.ROLE)

    for saying in ("Invalid IAM Instance Profile name", "has no associated IAM Roles"):
        (error,) = aws.ec2.create_fleet(**request)["Errors"]
        assert error["ErrorCode"] == "InvalidParameterValue"
        assert saying in error["ErrorMessage"]
        aws.clock.advance(500)
    assert error_codes(aws.ec2.create_fleet(**request)) == []


@pytest.mark.parametrize(
    "inject",
    [
        pytest.param(lambda faults: faults.throttle(share=1.5), id="a share above one"),
        pytest.param(lambda faults: faults.throttle(count=0), id="a count of none"),
        pytest.param(lambda faults: faults.lag_reads(float("nan")), id="a lag that is no number"),
        pytest.param(lambda faults: faults.no_capacity(capacity_type="Spot"), id="a mistyped capacity type"),
        pytest.param(lambda faults: faults.no_capacity(zone="eu-west-1a"), id="a zone of another region"),
        pytest.param(lambda faults: faults.no_capacity("m5-large"), id="a mistyped instance type"),
        pytest.param(lambda faults: faults.deny("CreateFleet"), id="an action without its service"),
        pytest.param(lambda faults: faults.outage("s3"), id="a service that is not there"),
        pytest.param(lambda faults: faults.fail("*", ""), id="an error without a code"),
    ],
)
def test_a_fault_that_could_never_strike_is_refused(aws, inject):
    with pytest.raises(ValueError, match="must"):
        inject(aws.faults)
    assert aws.faults.active() == ()


def test_the_permissions_that_tenon_needed_are_collected(monkeypatch, tmp_path):
    monkeypatch.setenv(PERMISSIONS_FILE, str(tmp_path / "needed"))
    aws = Account(Sandbox())
    request = aws.request(TagSpecifications=tagged("instance", a="b"))
    session, as_tenon = aws.sandbox.session(), Config(user_agent_extra="tenon")
    ec2 = session.client("ec2", config=as_tenon)
    ec2.create_fleet(**request)
    ec2.create_fleet(**request)
    session.client("sqs", config=as_tenon).delete_message_batch(
        QueueUrl=aws.queue, Entries=[{"Id": "a", "ReceiptHandle": "b"}]
    )

    needed = ["ec2:CreateFleet", "ec2:CreateTags", "ec2:RunInstances", "iam:PassRole", "sqs:DeleteMessage"]
    assert (tmp_path / "needed").read_text().split() == sorted(aws.sandbox.calls.permissions()) == needed
