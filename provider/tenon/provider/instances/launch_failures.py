"""Instances that EC2 ended before they ran. Their fleet succeeded, so only their StateReason tells."""

import re
from typing import Any

from tenon.model.instances import REGISTERED_MARK, LaunchFailure
from tenon.provider.aws.errors import scrub
from tenon.provider.aws.filters import tag_map
from tenon.provider.instances.tags import MARK_PREFIX

# Any other reason, such as a shutdown or a spot termination, is that of an instance that ran.
_CODES = re.compile(
    r"(Client|Server)\.(InternalError|Insufficient\w+|Invalid[\w.]+|\w+LimitExceeded)", re.ASCII
)
# It has had a Node, so an internal error is that of its host.
_REGISTERED = MARK_PREFIX + REGISTERED_MARK
_KEY_ADVICE = (
    "check that the volumes' KMS key (kmsKeyID, the image's or the account's default) is enabled, "
    "and that Tenon's role may use it"
)
_ADVICE = {
    "Client.InvalidKMSKey": _KEY_ADVICE,
    "Client.InternalError": _KEY_ADVICE,
    "Client.InvalidSnapshot": "check the snapshots of the image and of spec.blockDeviceMappings",
    "Client.VolumeLimitExceeded": "raise the account's EBS quota, or delete unused volumes",
}


def launch_failure_of(raw: Any) -> LaunchFailure | None:
    """`raw` is an instance as DescribeInstances gives it."""
    reason = raw.get("StateReason") or {}
    code = reason.get("Code", "")
    if raw["State"]["Name"] not in ("shutting-down", "terminated") or not _CODES.fullmatch(code):
        return None
    if _REGISTERED in tag_map(raw.get("Tags", ())):
        return None
    words = scrub(reason.get("Message", "")).removeprefix(code).strip(": .")
    advice = _ADVICE.get(".".join(code.split(".")[:2]))
    told = ": ".join(filter(None, (code, words)))
    return LaunchFailure(code, f"{told}; {advice}" if advice else told)
