"""The IAM and STS APIs: roles, instance profiles and the caller's identity."""

import re
from dataclasses import dataclass

from tenon.sandbox import seed
from tenon.sandbox.consistency import LONG_AGO, Consistency
from tenon.sandbox.service import AwsError, Record, TimeSource, action, stable_id

_NAME = re.compile(r"[\w+=,.@-]{1,128}", re.ASCII)


def role_arn(name: str, path: str = "/") -> str:
    return f"arn:aws:iam::{seed.ACCOUNT}:role{path}{name}"


@dataclass(slots=True)
class _Profile:
    details: Record
    role: Record | None = None
    usable_from: float = LONG_AGO

    def record(self) -> Record:
        return self.details | {"Roles": [self.role] if self.role else []}


class Iam:
    """IAM shows a new profile at once. The lag fault delays only EC2's view of it."""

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

    def is_usable_profile(self, name: str) -> bool:
        profile = self._profiles.get(name)
        return (
            profile is not None and profile.role is not None and self._consistency.shows(profile.usable_from)
        )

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
        del self._roles[self._role(params)["RoleName"]]
        return {}

    @action
    def create_instance_profile(self, params: Record) -> Record:
        name = params["InstanceProfileName"]
        if name in self._profiles:
            raise AwsError("EntityAlreadyExists", f"Instance Profile {name} already exists.", 409)
        self._profiles[name] = _Profile(self._entity("InstanceProfile", "instance-profile", params))
        return self.get_instance_profile(params)

    @action
    def get_instance_profile(self, params: Record) -> Record:
        return {"InstanceProfile": self._profile(params).record()}

    @action
    def list_instance_profiles(self, params: Record) -> Record:
        records = [profile.record() for profile in self._profiles.values()]
        prefix = params.get("PathPrefix", "/")
        return {"InstanceProfiles": [profile for profile in records if profile["Path"].startswith(prefix)]}

    @action
    def add_role_to_instance_profile(self, params: Record) -> Record:
        profile, role = self._profile(params), self._role(params)
        if profile.role:
            raise AwsError("LimitExceeded", "An instance profile holds one role.", 409)
        profile.role, profile.usable_from = role, self._consistency.visible_from()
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
