"""The IAM and STS APIs: roles, instance profiles and the caller's identity."""

import re
from dataclasses import dataclass

from tenon.sandbox import seed
from tenon.sandbox.consistency import LONG_AGO, Consistency
from tenon.sandbox.service import AwsError, Record, TimeSource, action, stable_id

_NAME = re.compile(r"[\w+=,.@-]{1,128}", re.ASCII)


def profile_arn(name: str) -> str:
    return f"arn:aws:iam::{seed.ACCOUNT}:instance-profile/{name}"


def role_arn(name: str, path: str = "/") -> str:
    return f"arn:aws:iam::{seed.ACCOUNT}:role{path}{name}"


@dataclass(slots=True)
class _Profile:
    details: Record
    # When EC2 learns of the profile, and of its role.
    visible_from: float
    role: Record | None = None
    role_visible_from: float = LONG_AGO

    def record(self) -> Record:
        return self.details | {"Roles": [self.role] if self.role else []}


class Iam:
    """IAM shows a new profile at once. The lag fault delays EC2's view of it, and of its role more."""

    def __init__(self, clock: TimeSource, consistency: Consistency) -> None:
        self._clock = clock
        self._consistency = consistency
        self._roles: dict[str, Record] = {}
        self._profiles: dict[str, _Profile] = {}
        self.create_role({"RoleName": seed.ROLE})
        self.create_role({"RoleName": seed.SPOT_ROLE, "Path": "/aws-service-role/spot.amazonaws.com/"})
        self.create_instance_profile({"InstanceProfileName": seed.INSTANCE_PROFILE})
        self.add_role_to_instance_profile(
            {"InstanceProfileName": seed.INSTANCE_PROFILE, "RoleName": seed.ROLE}
        )

    def shows_profile(self, name: str) -> bool:
        return name in self._profiles and self._consistency.shows(self._profiles[name].visible_from)

    def shows_role_in(self, name: str) -> bool:
        profile = self._profiles[name]
        return profile.role is not None and self._consistency.shows(profile.role_visible_from)

    def has_spot_role(self) -> bool:
        return seed.SPOT_ROLE in self._roles

    @action
    def create_role(self, params: Record) -> Record:
        name = params["RoleName"]
        if name in self._roles:
            raise AwsError("EntityAlreadyExists", f"Role with name {name} already exists.", 409)
        self._roles[name] = self._entity("Role", "role", params)
        return {"Role": self._roles[name]}

    @action
    def get_role(self, params: Record) -> Record:
        return {"Role": self._role(params)}

    @action
    def delete_role(self, params: Record) -> Record:
        role = self._role(params)
        if any(profile.role is role for profile in self._profiles.values()):
            raise AwsError("DeleteConflict", "The role must be removed from its profiles first.", 409)
        del self._roles[role["RoleName"]]
        return {}

    @action
    def create_instance_profile(self, params: Record) -> Record:
        name = params["InstanceProfileName"]
        if name in self._profiles:
            raise AwsError("EntityAlreadyExists", f"Instance Profile {name} already exists.", 409)
        halfway = (self._clock.monotonic() + self._consistency.visible_from()) / 2
        self._profiles[name] = _Profile(self._entity("InstanceProfile", "instance-profile", params), halfway)
        return self.get_instance_profile(params)

    @action
    def get_instance_profile(self, params: Record) -> Record:
        return {"InstanceProfile": self._profile(params).record()}

    @action
    def list_instance_profiles(self, params: Record) -> Record:
        """As in IAM, the list leaves the tags out."""
        prefix, size = params.get("PathPrefix", "/"), params.get("MaxItems", 100)
        records = [
            {key: value for key, value in profile.record().items() if key != "Tags"}
            for name, profile in sorted(self._profiles.items())
            if name >= params.get("Marker", "") and profile.details["Path"].startswith(prefix)
        ]
        page: Record = {"InstanceProfiles": records[:size], "IsTruncated": len(records) > size}
        return page | ({"Marker": records[size]["InstanceProfileName"]} if page["IsTruncated"] else {})

    @action
    def add_role_to_instance_profile(self, params: Record) -> Record:
        profile, role = self._profile(params), self._role(params)
        if profile.role:
            raise AwsError("LimitExceeded", "An instance profile holds one role.", 409)
        profile.role, profile.role_visible_from = role, self._consistency.visible_from()
        return {}

    @action
    def remove_role_from_instance_profile(self, params: Record) -> Record:
        profile = self._profile(params)
        if not profile.role or profile.role["RoleName"] != params["RoleName"]:
            raise AwsError("NoSuchEntity", f"The profile does not hold the role {params['RoleName']}.", 404)
        profile.role = None
        return {}

    @action
    def delete_instance_profile(self, params: Record) -> Record:
        if self._profile(params).role:
            raise AwsError("DeleteConflict", "The profile's role must be removed first.", 409)
        del self._profiles[params["InstanceProfileName"]]
        return {}

    def _entity(self, kind: str, resource: str, params: Record) -> Record:
        name, path = params[f"{kind}Name"], params.get("Path", "/")
        if not _NAME.fullmatch(name):
            raise AwsError("ValidationError", f"The name '{name}' is not valid.")
        return params | {
            f"{kind}Id": stable_id(resource, name),
            "Path": path,
            "Arn": f"arn:aws:iam::{seed.ACCOUNT}:{resource}{path}{name}",
            "CreateDate": self._clock.now(),
        }

    def _role(self, params: Record) -> Record:
        name = params["RoleName"]
        if name not in self._roles:
            raise AwsError("NoSuchEntity", f"The role with name {name} cannot be found.", 404)
        return self._roles[name]

    def _profile(self, params: Record) -> _Profile:
        name = params["InstanceProfileName"]
        if name not in self._profiles:
            raise AwsError("NoSuchEntity", f"Instance Profile {name} cannot be found.", 404)
        return self._profiles[name]


class Sts:
    @action
    def get_caller_identity(self, _: Record) -> Record:
        arn = f"arn:aws:sts::{seed.ACCOUNT}:assumed-role/sandbox-caller/sandbox"
        return {"Account": seed.ACCOUNT, "Arn": arn, "UserId": "sandbox"}
