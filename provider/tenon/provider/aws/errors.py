"""AWS's error codes, classified in one place, and their translation into Tenon's errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from tenon.model.errors import AccessDenied, AwsRefused, TenonError, Unavailable

SUBNET_FULL = "InsufficientFreeAddressesInSubnet"
NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
# One pool cannot serve the request, as with spot in most Local Zones. Only the message says why.
UNSUPPORTED = frozenset({"Unsupported", "InvalidFleetConfiguration"})
NO_CAPACITY = UNSUPPORTED | frozenset(
    {
        "InsufficientInstanceCapacity",
        "UnfulfillableCapacity",
        "ReservationCapacityExceeded",
        "SpotMaxPriceTooLow",
        "VcpuLimitExceeded",
        "MaxSpotInstanceCountExceeded",
        "MaxFleetCountExceeded",
        "InstanceLimitExceeded",
        SUBNET_FULL,
        NO_SPOT_ROLE,
    }
)
TEMPLATE_MISSING = frozenset(
    {"InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"}
)
THROTTLED = frozenset(
    {
        "RequestLimitExceeded",
        "Throttling",
        "ThrottlingException",
        "RequestThrottled",
        "TooManyRequestsException",
    }
)
TRANSIENT = THROTTLED | {"InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"}
DENIED = frozenset({"UnauthorizedOperation", "AccessDenied", "AccessDeniedException"})
_ALSO_NEEDS = {
    "ec2:CreateFleet": "ec2:RunInstances, ec2:CreateTags and iam:PassRole",
    "ec2:CreateLaunchTemplate": "ec2:CreateTags",
    "iam:CreateInstanceProfile": "iam:TagInstanceProfile",
    "iam:AddRoleToInstanceProfile": "iam:PassRole",
}
_BAD_CREDENTIALS = frozenset(
    {
        "AuthFailure",
        "InvalidClientTokenId",
        "UnrecognizedClientException",
        "SignatureDoesNotMatch",
        "InvalidSignatureException",
        "ExpiredToken",
        "ExpiredTokenException",
        "RequestExpired",
    }
)
_CREDENTIAL_FAULTS = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.CredentialRetrievalError,
    boto.TokenRetrievalError,
    boto.SSOError,
)
_CREDENTIALS_ADVICE = (
    "set AWS_PROFILE or AWS_ACCESS_KEY_ID, give the pod a role (IRSA or Pod Identity), or try --sandbox"
)
# EC2 quotes a value that it refuses, and base64 user data must not reach a log that way.
_BLOB = re.compile(r"[A-Za-z0-9+/=_-]{80,}")


def scrub(message: str) -> str:
    return _BLOB.sub("...", " ".join(message.split()))[:300]


def error_for(action: str, code: str, message: str, status: int = 400) -> TenonError:
    """`action` is the IAM action, such as `ec2:CreateFleet`."""
    details = {"awsAction": action, "awsCode": code}
    if code in DENIED:
        advice = "allow it in the IAM policy of Tenon's role (`tenon doctor` checks the rest)"
        if action in _ALSO_NEEDS:
            advice = f"it also needs {_ALSO_NEEDS[action]}; {advice}"
        return AccessDenied(f"AWS denied {action}: {advice}", details=details)
    if code in _BAD_CREDENTIALS:
        return AccessDenied(f"AWS rejected the credentials ({code}): {_CREDENTIALS_ADVICE}", details=details)
    if code in TRANSIENT or (status >= 500 and code not in NO_CAPACITY):
        return Unavailable(f"{action} failed with {code}; try again later", details=details)
    return AwsRefused(f"{action}: {code}: {scrub(message)}", details=details)


@contextmanager
def calling(action: str, *, ignore: str = "") -> Iterator[None]:
    """Turn whatever botocore raises, once its own retries are spent, into one of Tenon's errors.

    The error code `ignore` only ends the block.
    """
    try:
        yield
    except boto.ClientError as error:
        body = error.response.get("Error", {})
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        code = body.get("Code") or str(status)
        if code != ignore:
            raise error_for(action, code, body.get("Message") or "", status) from error
    except _CREDENTIAL_FAULTS as error:
        raise AccessDenied(f"no usable AWS credentials: {_CREDENTIALS_ADVICE}") from error
    except boto.ParamValidationError as error:
        raise error_for(action, "InvalidParameter", str(error)) from error
    except ResponseParserError as error:
        raise Unavailable(f"{action} got an answer that is not AWS's; check AWS_ENDPOINT_URL") from error
    except boto.BotoCoreError as error:
        if "Invalid header value" in str(error):  # It goes on to quote the header that holds the credentials.
            raise AccessDenied("an AWS credential holds a line break; check where it is set") from None
        raise Unavailable(f"{action} did not reach AWS: {scrub(str(error))}") from error
