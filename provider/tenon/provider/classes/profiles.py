"""The instance profile that Tenon keeps for each node role."""

import hashlib
import re

import structlog

from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import literal, where
from tenon.provider.aws.impatience import NoAnswer
from tenon.provider.classes import iam
from tenon.provider.classes.iam import InstanceProfile
from tenon.provider.concurrency import KeyedLock
from tenon.provider.instances.tags import is_owned, owner_tags

log = structlog.get_logger()

PROFILE_PREFIX = "tenon-"


def bare_name(name_or_arn: str) -> str:
    return name_or_arn.rpartition("/")[2]


class Profiles:
    """A profile is named after its role, so it never changes under a running instance."""

    def __init__(self, clients: Clients, cluster_name: str) -> None:
        self._clients, self._cluster_name = clients, cluster_name
        self._prefix = f"{PROFILE_PREFIX}{cluster_name[:90]}-"
        # Each is a set of names: those that need no check, those that launches have asked for since
        # `take_used`, and those that are in use without IAM's word for them.
        self._ready: set[str] = set()
        self._used: set[str] = set()
        self._unconfirmed: set[str] = set()
        self._names = KeyedLock()

    def name_for(self, role: str) -> str:
        key = f"{self._clients.region}/{self._cluster_name}/{bare_name(role)}"
        return self._prefix + hashlib.sha256(key.encode()).hexdigest()[:16]

    def for_role(self, role: str) -> str:
        """Make or mend the role's profile. While IAM is silent it is taken to exist, and EC2 is the judge."""
        name = self.name_for(role)
        with self._names.holding(name):
            self._used.add(name)
            if name not in self._ready:
                self._ensure(name, bare_name(role))
                self._ready.add(name)
        return name

    def forget(self) -> None:
        """Check each profile again before its next use."""
        self._ready.clear()

    def owned(self) -> list[InstanceProfile]:
        """This cluster's profiles, without those of a cluster of the same name in another region."""
        pattern = re.compile(re.escape(self._prefix) + "[0-9a-f]{16}")
        names = filter(pattern.fullmatch, iam.profile_names(self._clients))
        return [
            profile
            for name in names
            if (profile := iam.find_profile(self._clients, name))
            and is_owned(profile.tags, self._cluster_name)
            and (not profile.role or name == self.name_for(profile.role))
        ]

    def instances_with(self, profile: InstanceProfile) -> set[str]:
        """The ids of the region's instances that need the profile, whoever launched them."""
        filters = [
            where("iam-instance-profile.arn", literal(profile.arn)),
            where("instance-state-name", "pending", "running", "stopping", "stopped"),
        ]
        with calling("ec2:DescribeInstances"):
            paginator = self._clients.ec2.get_paginator("describe_instances")
            pages = paginator.paginate(Filters=filters, PaginationConfig={"PageSize": 100})
            return set(pages.search("Reservations[].Instances[].InstanceId"))

    def take_used(self, name: str) -> bool:
        """Whether a launch has asked for the profile since this was last called."""
        with self._names.holding(name):
            was_used = name in self._used
            self._used.discard(name)
            return was_used

    def delete_unless_used(self, profile: InstanceProfile) -> bool:
        """A launch that comes meanwhile waits, and then makes the profile again."""
        with self._names.holding(profile.name):
            if profile.name in self._used:
                return False
            self._ready.discard(profile.name)
            iam.delete_profile(self._clients, profile)
            return True

    def _ensure(self, name: str, role: str) -> None:
        try:
            profile = iam.find_profile(self._clients, name)
        except NoAnswer as error:
            if name not in self._unconfirmed:
                self._unconfirmed.add(name)
                log.warning(
                    "IAM does not answer, so launches work only if the instance profile exists",
                    instance_profile=name,
                    error=str(error),
                    advice="where there is no route to IAM, give the class spec.instanceProfile",
                )
            return
        self._unconfirmed.discard(name)
        if profile is None:
            iam.create_profile(self._clients, name, owner_tags(self._cluster_name))
        if not (profile and profile.role):
            iam.add_role(self._clients, name, role)
