"""AWS's error codes, classified in one place, and their translation into Tenon's errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from tenon.model.errors import AccessDenied, AwsRefused, NodeClassNotReady, TenonError, Unavailable
from tenon.provider.aws.denials import Denial

SUBNET_FULL = "InsufficientFreeAddressesInSubnet"
RESERVATION_FULL = "ReservationCapacityExceeded"
NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
# One pool cannot serve the request, as with spot in most Local Zones. Only the message says why.
UNSUPPORTED = frozenset({"Unsupported", "InvalidFleetConfiguration"})
NO_CAPACITY = UNSUPPORTED | frozenset(
    {
        "InsufficientInstanceCapacity",
        "UnfulfillableCapacity",
        RESERVATION_FULL,
        "InvalidCapacityReservationId.NotFound",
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
# EC2 quotes a value that it refuses, and base64 user data must not reach a log that way. An ARN is no blob.
_ARN_OR_BLOB = re.compile(r"(\barn:aws[\w-]*:\S{1,256})|[A-Za-z0-9+/=_-]{80,}")
_ENCODED_DENIAL = " Encoded authorization failure message:"
# A denial names a principal and a resource before it comes to its cause.
_LONGEST_MESSAGE = 800


def scrub(message: str) -> str:
    words = " ".join(message.split()).partition(_ENCODED_DENIAL)[0]
    return _ARN_OR_BLOB.sub(lambda found: found[1] or "...", words)[:_LONGEST_MESSAGE]


def _denied(action: str, words: str, details: dict[str, str]) -> AccessDenied:
    denial = Denial.from_message(words)
    advice = denial.advice
    if not advice:
        advice = "allow it in the IAM policy of Tenon's role (`tenon doctor` checks the rest)"
        if action in _ALSO_NEEDS:
            advice = f"it also needs {_ALSO_NEEDS[action]}; {advice}"
    said = f"; AWS said: {words}" if words else ""
    return AccessDenied(f"AWS denied {action}: {advice}{said}", details=details | {"awsMessage": words})


def _bad_credentials(code: str, words: str, details: dict[str, str]) -> AccessDenied:
    # What follows the first sentence can be the whole signed request.
    sentence = words.partition(". ")[0].rstrip(".")
    is_late = code == "RequestExpired" or words.startswith(("Signature expired", "Signature not yet current"))
    advice = f"check this machine's clock, or {_CREDENTIALS_ADVICE}" if is_late else _CREDENTIALS_ADVICE
    said = f', saying "{sentence}"' if sentence else ""
    return AccessDenied(f"AWS rejected the credentials ({code}){said}: {advice}", details=details)


def error_for(action: str, code: str, message: str, status: int = 400) -> TenonError:
    """`action` is the IAM action, such as `ec2:CreateFleet`."""
    details, words = {"awsAction": action, "awsCode": code}, scrub(message)
    if code in DENIED:
        return _denied(action, words, details)
    # EC2 also uses the code for bad credentials when another account has not shared something.
    is_unshared = code == "AuthFailure" and "not authorized" in words.lower()
    if is_unshared and "for image" in words:
        return NodeClassNotReady(
            "spec.amiSelectorTerms: this account may not launch the image; have its owner share it, "
            f"or select another; AWS said: {words}",
            details=details,
        )
    if code in _BAD_CREDENTIALS and not is_unshared:
        return _bad_credentials(code, words, details)
    if code in TRANSIENT or (status >= 500 and code not in NO_CAPACITY):
        return Unavailable(f"{action} failed with {code}; try again later", details=details)
    return AwsRefused(f"{action}: {code}: {words}", details=details)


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
