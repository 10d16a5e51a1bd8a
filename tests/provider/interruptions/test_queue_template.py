"""The queue's CloudFormation template, deployed to plain moto."""

import json
from datetime import UTC, datetime
from pathlib import Path

import boto3
import pytest
from moto import mock_aws
from moto.cloudformation.utils import yaml_tag_constructor
from yaml import SafeLoader, load

from tenon.provider.aws.clients import Clients
from tenon.provider.interruptions.events import read_notices
from tenon.provider.interruptions.queue import Queue
from tests.provider.interruptions.bodies import INSTANCE, event, health, rebalance, spot, state_change

TEMPLATE = Path(__file__).parents[3] / "cloudformation" / "interruption-queue.yaml"

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse AWS..SQS..QueuePolicy")


@pytest.fixture(scope="module")
def session():
    with pytest.MonkeyPatch.context() as patch, mock_aws():
        patch.delenv("AWS_ENDPOINT_URL", raising=False)  # moto answers in this process, by AWS's own URLs.
        session = boto3.Session(region_name="us-east-1")
        session.client("cloudformation").create_stack(
            StackName="queue",
            TemplateBody=TEMPLATE.read_text(),
            Parameters=[{"ParameterKey": "ClusterName", "ParameterValue": "prod"}],
        )
        yield session


@pytest.fixture(scope="module")
def queue(session):
    (stack,) = session.client("cloudformation").describe_stacks()["Stacks"]
    outputs = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}
    assert outputs["QueueName"] == "tenon-prod"
    return Queue(Clients(session), outputs["QueueName"])


def test_the_queue_keeps_messages_for_14_days(session, queue):
    reply = session.client("sqs").get_queue_attributes(QueueUrl=queue.url(), AttributeNames=["All"])
    assert int(reply["Attributes"]["MessageRetentionPeriod"]) == 14 * 86_400
    assert "RedrivePolicy" not in reply["Attributes"]


def test_the_policy_admits_exactly_the_rules():
    loader = type("Loader", (SafeLoader,), {})
    loader.add_multi_constructor("", yaml_tag_constructor)
    resources = load(TEMPLATE.read_text(), loader)["Resources"]
    allow, deny = resources["QueuePolicy"]["Properties"]["PolicyDocument"]["Statement"]
    admitted = {each["Fn::GetAtt"][0] for each in allow["Condition"]["ArnEquals"]["aws:SourceArn"]}
    assert admitted == {name for name, each in resources.items() if each["Type"] == "AWS::Events::Rule"}
    assert (deny["Effect"], deny["Condition"]) == ("Deny", {"Bool": {"aws:SecureTransport": "false"}})


@pytest.mark.parametrize(("body", "kinds"), [
    pytest.param(spot(), ["spot-interruption"], id="spot warning"),
    pytest.param(rebalance(), ["rebalance-recommendation"], id="rebalance"),
    pytest.param(health(INSTANCE), ["scheduled-change"], id="scheduled change"),
    *(
        pytest.param(state_change(state), ["state-change"], id=state)
        for state in ("stopping", "stopped", "shutting-down", "terminated")
    ),
    pytest.param(state_change("running"), [], id="a start stays off the queue"),
    pytest.param(health(INSTANCE, service="RDS"), [], id="so does another service's change"),
    pytest.param(event("aws.ec2", "EBS Volume Notification", {}), [], id="so does another event"),
])  # fmt: skip
def test_the_rules_bring_each_interruption_to_the_queue(session, queue, body, kinds):
    fields = json.loads(body)
    entry = {
        "Source": fields["source"],
        "DetailType": fields["detail-type"],
        "Detail": json.dumps(fields["detail"]),
    }
    assert session.client("events").put_events(Entries=[entry])["FailedEntryCount"] == 0
    messages = queue.receive(0)
    if messages:
        queue.delete([each.receipt for each in messages])
    assert [read_notices(each.body, datetime.now(UTC))[0].kind for each in messages] == kinds
