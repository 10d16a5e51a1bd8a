"""A sandbox with short ways to call it through boto3."""

import base64
import itertools
from contextlib import contextmanager
from functools import cache, cached_property

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from tenon.sandbox import seed
from tenon.sandbox.aws import Sandbox
from tenon.sandbox.wire.session import session_for
from tests.support.clock import SkippingClock

A, B, C = seed.ZONES
PRICES = {"m5.large": 0.096, "c5.large": 0.085, "r5.large": 0.126, "m5.metal": 4.608}
ONCE = Config(retries={"total_max_attempts": 1})
_EKS_IMAGES = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023"


class _Clients:
    """A client costs more than a test, so all tests share them, and they follow the newest sandbox."""

    sandbox = None

    @classmethod
    @cache
    def session(cls):
        return session_for(lambda request: cls.sandbox.layer.respond(request, in_process=True))

    @classmethod
    @cache
    def client(cls, service):
        return cls.session().client(service, config=ONCE)


class Account:
    def __init__(self, sandbox=None, prices=PRICES):
        """Clients make one attempt a call. With a `sandbox`, they come from its own session."""
        self.clock = SkippingClock()
        if sandbox:
            session = sandbox.session()
            self.client = cache(lambda service: session.client(service, config=ONCE))
        else:
            sandbox = _Clients.sandbox = Sandbox(prices, clock=self.clock)
            self.client = _Clients.client
        self.sandbox, self.faults = sandbox, sandbox.faults
        self._serial = itertools.count()

    @property
    def ec2(self):
        return self.client("ec2")

    @property
    def sqs(self):
        return self.client("sqs")

    @cached_property
    def queue(self):
        return self.sqs.get_queue_url(QueueName=seed.QUEUE)["QueueUrl"]

    @cached_property
    def subnets(self):
        return {
            subnet["AvailabilityZone"]: subnet["SubnetId"]
            for subnet in self.ec2.describe_subnets()["Subnets"]
        }

    def add_subnet(self, zone, block="10.0.0.0/24"):
        made = self.ec2.create_subnet(VpcId=seed.VPC, AvailabilityZone=zone, CidrBlock=block)
        self.subnets[zone] = made["Subnet"]["SubnetId"]

    def image(self, architecture="x86_64"):
        name = f"{_EKS_IMAGES}/{architecture}/standard/recommended/image_id"
        return self.client("ssm").get_parameter(Name=name)["Parameter"]["Value"]

    def template(self, user_data=None, **data):
        name = f"template-{next(self._serial)}"
        if user_data is not None:
            data["UserData"] = base64.b64encode(user_data.encode()).decode()
        data = {"ImageId": self.image()} | data
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        return name

    def request(self, *pools, template=None, count=1, capacity_type="on-demand", **rest):
        """CreateFleet's arguments. A pool is a type, or a type, a zone and perhaps more of an override."""
        specification = {"LaunchTemplateName": template or self.template(), "Version": "$Latest"}
        overrides = [
            self._override(*([pool] if isinstance(pool, str) else pool)) for pool in pools or ["m5.large"]
        ]
        return {
            "Type": "instant",
            "TargetCapacitySpecification": {
                "TotalTargetCapacity": count,
                "DefaultTargetCapacityType": capacity_type,
            },
            "LaunchTemplateConfigs": [{"LaunchTemplateSpecification": specification, "Overrides": overrides}],
        } | rest

    def fleet(self, *pools, **options):
        return self.ec2.create_fleet(**self.request(*pools, **options))

    def launch(self, *pools, **options):
        """The id of the first instance."""
        return self.fleet(*pools, **options)["Instances"][0]["InstanceIds"][0]

    def listed(self, **query):
        return [
            reservation["Instances"][0]
            for reservation in self.ec2.describe_instances(**query)["Reservations"]
        ]

    def receive(self, **options):
        options = {"MaxNumberOfMessages": 10} | options
        return self.sqs.receive_message(QueueUrl=self.queue, **options).get("Messages", [])

    def _override(self, instance_type, zone=A, more=None):
        return {"InstanceType": instance_type, "SubnetId": self.subnets[zone]} | (more or {})


def tagged(resource, **tags):
    return [{"ResourceType": resource, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]


def error_codes(fleet):
    return [error["ErrorCode"] for error in fleet["Errors"]]


@contextmanager
def refused(code):
    with pytest.raises(ClientError) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code
