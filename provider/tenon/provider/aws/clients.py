"""boto3 clients with Tenon's timeouts and retries, each made on first use."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, cast

from botocore.config import Config
from botocore.exceptions import BotoCoreError

from tenon.model import deadlines
from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied
from tenon.provider.aws.errors import calling
from tenon.provider.aws.pacing import Ec2Pacing

if TYPE_CHECKING:
    import boto3
    from types_boto3_ec2 import EC2Client
    from types_boto3_eks import EKSClient
    from types_boto3_iam import IAMClient
    from types_boto3_pricing import PricingClient
    from types_boto3_sqs import SQSClient
    from types_boto3_ssm import SSMClient
    from types_boto3_sts import STSClient

# The read timeout must outlast SQS's 20 s long poll.
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=40,
    max_pool_connections=64,
    retries={"mode": "standard", "total_max_attempts": 5},
    user_agent_extra="tenon",
)
# A private VPC has no route to the Pricing API or to ARC, and start-up should find that out quickly.
_IMPATIENT_CONFIG = _CONFIG.merge(
    Config(connect_timeout=3, retries={"mode": "standard", "total_max_attempts": 2})
)
_PRICING_REGIONS = {"eu": "eu-central-1", "ap": "ap-south-1", "cn": "cn-northwest-1"}


def session_from_environment() -> boto3.Session:
    import boto3  # Slow to load, and most commands only call a running server.

    try:
        # boto3 reads only AWS_DEFAULT_REGION, while EKS and the other SDKs set AWS_REGION.
        return boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    except BotoCoreError as error:
        raise AccessDenied(f"{error}: check AWS_PROFILE and the AWS config file") from error


class Clients:
    def __init__(self, session: boto3.Session, clock: Clock | None = None) -> None:
        if not session.region_name:
            raise AccessDenied("no AWS region: set AWS_REGION or a profile's region, or try --sandbox")
        self.session = session
        # botocore emits this for each attempt, so its retries end with the caller's deadline too.
        session.events.register("request-created", lambda **_: deadlines.check())
        self.pacing = Ec2Pacing(session.events, clock or Clock())
        self.region = session.region_name
        self._made: dict[str, Any] = {}
        self._lock = threading.Lock()  # Clients are thread-safe; the session that makes them is not.

    def _client(self, service: Any, config: Config = _CONFIG, region: str | None = None) -> Any:
        with self._lock, calling(service):
            if service not in self._made:
                try:
                    self._made[service] = self.session.client(service, config=config, region_name=region)
                except ValueError as error:
                    raise AccessDenied(f"{error}: check AWS_ENDPOINT_URL and the region") from error
            return self._made[service]

    @property
    def arc(self) -> Any:
        return self._client("arc-zonal-shift", _IMPATIENT_CONFIG)

    @property
    def ec2(self) -> EC2Client:
        return cast("EC2Client", self._client("ec2"))

    @property
    def eks(self) -> EKSClient:
        return cast("EKSClient", self._client("eks"))

    @property
    def iam(self) -> IAMClient:
        return cast("IAMClient", self._client("iam"))

    @property
    def pricing(self) -> PricingClient:
        region = _PRICING_REGIONS.get(self.region.partition("-")[0], "us-east-1")
        return cast("PricingClient", self._client("pricing", _IMPATIENT_CONFIG, region))

    @property
    def sqs(self) -> SQSClient:
        return cast("SQSClient", self._client("sqs"))

    @property
    def ssm(self) -> SSMClient:
        return cast("SSMClient", self._client("ssm"))

    @property
    def sts(self) -> STSClient:
        return cast("STSClient", self._client("sts"))
