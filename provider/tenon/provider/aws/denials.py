"""Reads from a denial's message which policy it came from, and says what to do about that policy."""

import re
from dataclasses import dataclass

_ACTION = re.compile(r"not authorized to perform:? ([\w-]+:\w+)", re.IGNORECASE)
_POLICY = re.compile(r"(?:explicit deny in an?|because no) ([a-zA-Z -]{1,40}? (?:policy|boundary))")
_IDENTITY_POLICY = "identity-based policy"
# Who can change each kind of policy, as AWS's messages name the kinds.
_ADVICE = {
    "service control policy": "have your AWS organization's administrator allow it in the {policy}",
    "resource control policy": "have your AWS organization's administrator allow it in the {policy}",
    "permissions boundary": "allow it in the {policy} of Tenon's role",
    "session policy": "allow it in the {policy} that Tenon's role is assumed with",
    "VPC endpoint policy": "allow it in the {policy}",
    "resource-based policy": "allow it in the policy of the resource that AWS names",
}


@dataclass(frozen=True, slots=True)
class Denial:
    # What AWS found missing, which need not be the action that was called. Empty if it does not say.
    action: str
    policy: str
    is_explicit: bool

    @classmethod
    def from_message(cls, message: str) -> "Denial":
        action, policy = _ACTION.search(message), _POLICY.search(message)
        return cls(action[1] if action else "", policy[1] if policy else "", "explicit deny" in message)

    @property
    def advice(self) -> str:
        """Empty if allowing the action in the policy of Tenon's role is the remedy."""
        if self.action.startswith("sts:AssumeRole"):
            return "let Tenon's identity assume the role, in the role's trust policy"
        if advice := _ADVICE.get(self.policy):
            return f"{advice.format(policy=self.policy)}, which no policy of Tenon's can override"
        if self.is_explicit:
            where = "the policies of Tenon's role" if self.policy == _IDENTITY_POLICY else "its policy"
            return f"take the explicit Deny out of {where}, since no Allow overrides it"
        return ""
