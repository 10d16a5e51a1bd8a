"""What a cluster's Tenon has made in AWS, and its removal. It needs neither a server nor the cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar

from tenon.model.errors import AccessDenied, AwsRefused, TenonError
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import TEMPLATE_MISSING, calling
from tenon.provider.aws.filters import literal, tag_map, where
from tenon.provider.classes.iam import InstanceProfile, delete_profile
from tenon.provider.classes.profiles import Profiles
from tenon.provider.instances import tags

T = TypeVar("T")

_IDS_A_CALL = 200


class LeftInstance(NamedTuple):
    id: str
    node_pool: str
    state: str
    launched_at: datetime


class LeftTemplate(NamedTuple):
    name: str
    created_at: datetime


@dataclass
class Leftovers:
    instances: list[LeftInstance] = field(default_factory=list)
    templates: list[LeftTemplate] = field(default_factory=list)
    profiles: list[InstanceProfile] = field(default_factory=list)
    # Why some kind could not be listed.
    problems: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.instances) + len(self.templates) + len(self.profiles)


class Removal(NamedTuple):
    kind: str
    name: str
    # Why it is still there. Empty if it is not.
    problem: str = ""


class Cleanup:
    """Sees only what carries this cluster's Tenon tags."""

    def __init__(self, clients: Clients, cluster_name: str) -> None:
        self._clients, self._cluster_name = clients, cluster_name
        self._profiles = Profiles(clients, cluster_name)
        self._own_tag = where(f"tag:{tags.CLUSTER}", literal(cluster_name))

    def find(self) -> Leftovers:
        """Without the instances nothing is safe to remove, so only a failure to list those is raised."""
        found = Leftovers(self._instances())

        def listed(kind: str, read: Callable[[], list[T]]) -> list[T]:
            try:
                return read()
            except TenonError as error:
                found.problems.append(f"{kind} could not be listed: {error}")
                return []

        found.templates = listed("launch templates", self._templates)
        found.profiles = listed("instance profiles", self._profiles.owned)
        return found

    def remove(self, found: Leftovers) -> Iterator[Removal]:
        """Try each, whatever became of the others."""
        ids, ended = [instance.id for instance in found.instances], set[str]()
        for start in range(0, len(ids), _IDS_A_CALL):
            for removal in self._terminate(ids[start : start + _IDS_A_CALL]):
                if not removal.problem:
                    ended.add(removal.name)
                yield removal
        for template in found.templates:
            yield _tried("launch-template", template.name, partial(self._delete_template, template.name))
        for profile in found.profiles:
            yield _tried("instance-profile", profile.name, partial(self._delete_profile, profile, ended))

    def _instances(self) -> list[LeftInstance]:
        live = where("instance-state-name", "pending", "running", "stopping", "stopped")
        with calling("ec2:DescribeInstances"):
            paginator = self._clients.ec2.get_paginator("describe_instances")
            pages = paginator.paginate(Filters=[self._own_tag, live], PaginationConfig={"PageSize": 100})
            return [
                LeftInstance(
                    raw["InstanceId"], own.get(tags.NODE_POOL, ""), raw["State"]["Name"], raw["LaunchTime"]
                )
                for raw in pages.search("Reservations[].Instances[]")
                if tags.is_owned(own := tag_map(raw.get("Tags", ())), self._cluster_name)
            ]

    def _templates(self) -> list[LeftTemplate]:
        with calling("ec2:DescribeLaunchTemplates"):
            pages = self._clients.ec2.get_paginator("describe_launch_templates").paginate(
                Filters=[self._own_tag]
            )
            return [
                LeftTemplate(raw["LaunchTemplateName"], raw["CreateTime"])
                for raw in pages.search("LaunchTemplates[]")
                if tags.is_owned(tag_map(raw.get("Tags", ())), self._cluster_name)
            ]

    def _terminate(self, ids: Sequence[str]) -> list[Removal]:
        try:
            with calling("ec2:TerminateInstances"):
                self._clients.ec2.terminate_instances(InstanceIds=list(ids))
        except TenonError as error:
            if len(ids) > 1 and isinstance(error, AwsRefused | AccessDenied):
                # One instance, such as one with termination protection, fails the whole call.
                return self._terminate(ids[: len(ids) // 2]) + self._terminate(ids[len(ids) // 2 :])
            return [Removal("instance", instance_id, str(error)) for instance_id in ids]
        return [Removal("instance", instance_id) for instance_id in ids]

    def _delete_template(self, name: str) -> None:
        try:
            with calling("ec2:DeleteLaunchTemplate"):
                self._clients.ec2.delete_launch_template(LaunchTemplateName=name)
        except AwsRefused as error:
            if error.code not in TEMPLATE_MISSING:
                raise

    def _delete_profile(self, profile: InstanceProfile, ended: set[str]) -> None:
        # EC2 may still list as running what was just terminated.
        if users := sorted(self._profiles.instances_with(profile) - ended):
            raise TenonError(f"it is in use by {', '.join(users[:5])}")
        delete_profile(self._clients, profile)


def _tried(kind: str, name: str, remove: Callable[[], None]) -> Removal:
    try:
        remove()
    except TenonError as error:
        return Removal(kind, name, str(error))
    return Removal(kind, name)
