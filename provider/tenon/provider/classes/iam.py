"""IAM's calls about roles and instance profiles. Each read raises NoAnswer if IAM is slow to answer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tenon.model.errors import AccessDenied, TenonError
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_list, tag_map
from tenon.provider.aws.impatience import promptly


@dataclass(frozen=True, slots=True)
class InstanceProfile:
    name: str
    arn: str
    # Empty if it holds none.
    role_arn: str
    tags: dict[str, str]

    @property
    def role(self) -> str:
        return self.role_arn.rpartition("/")[2]


def _read(action: str, method: Any, **request: Any) -> Any:
    """None if there is no such entity."""

    def read() -> Any:
        with calling(action, ignore="NoSuchEntity"):
            return method(**request)

    return promptly(action, read)


def find_role_arn(clients: Clients, name: str) -> str:
    """Empty if there is no such role."""
    reply = _read("iam:GetRole", clients.iam.get_role, RoleName=name)
    return str(reply["Role"]["Arn"]) if reply else ""


def find_profile(clients: Clients, name: str) -> InstanceProfile | None:
    reply = _read("iam:GetInstanceProfile", clients.iam.get_instance_profile, InstanceProfileName=name)
    if reply is None:
        return None
    raw = reply["InstanceProfile"]
    role_arn = next((held["Arn"] for held in raw["Roles"]), "")
    return InstanceProfile(name, raw["Arn"], role_arn, tag_map(raw.get("Tags", ())))


def profile_names(clients: Clients) -> Iterator[str]:
    """Those of the whole account, since IAM cannot list by name or by tag."""
    read_page = partial(_read, "iam:ListInstanceProfiles", clients.iam.list_instance_profiles)
    page = read_page()
    while True:
        yield from (raw["InstanceProfileName"] for raw in page["InstanceProfiles"])
        if not page.get("IsTruncated"):
            return
        page = read_page(Marker=page["Marker"])


def create_profile(clients: Clients, name: str, tags: dict[str, str]) -> None:
    with calling("iam:CreateInstanceProfile", ignore="EntityAlreadyExists"):
        clients.iam.create_instance_profile(InstanceProfileName=name, Tags=tag_list(tags))


def add_role(clients: Clients, name: str, role: str) -> None:
    # A profile holds one role, so LimitExceeded means that an earlier try added it.
    with calling("iam:AddRoleToInstanceProfile", ignore="LimitExceeded"):
        clients.iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)


def delete_profile(clients: Clients, profile: InstanceProfile) -> None:
    """One that is already gone is no error. One that may not be deleted gets its role back."""
    if profile.role:
        with calling("iam:RemoveRoleFromInstanceProfile", ignore="NoSuchEntity"):
            clients.iam.remove_role_from_instance_profile(
                InstanceProfileName=profile.name, RoleName=profile.role
            )
    try:
        with calling("iam:DeleteInstanceProfile", ignore="NoSuchEntity"):
            clients.iam.delete_instance_profile(InstanceProfileName=profile.name)
    except AccessDenied:
        if profile.role:
            with suppress(TenonError):
                add_role(clients, profile.name, profile.role)
        raise
