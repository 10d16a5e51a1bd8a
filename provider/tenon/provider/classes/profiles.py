"""Instance profiles: the user's own, or one that Tenon keeps for each node role."""

import hashlib
import threading

from tenon.model.errors import AccessDenied
from tenon.model.manifests import NodeClass
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_list
from tenon.provider.instances.tags import owner_tags

PROFILE_PREFIX = "tenon-"


def bare_name(name_or_arn: str) -> str:
    return name_or_arn.rpartition("/")[2]


def identity_exists(clients: Clients, node_class: NodeClass) -> bool:
    iam = clients.iam
    try:
        with calling("iam:GetRole" if node_class.role else "iam:GetInstanceProfile", ignore="NoSuchEntity"):
            if node_class.role:
                iam.get_role(RoleName=bare_name(node_class.role))
            else:
                iam.get_instance_profile(InstanceProfileName=bare_name(node_class.instance_profile))
            return True
    except AccessDenied:
        # The check only makes a mistake show sooner, so it is no reason to need a permission.
        return True
    return False


class Profiles:
    """A profile is named after its role, so it never changes under a running instance."""

    def __init__(self, clients: Clients, cluster_name: str) -> None:
        self._clients, self._cluster_name = clients, cluster_name
        self._ready: set[str] = set()
        self._lock = threading.Lock()

    def name_for(self, role: str) -> str:
        key = f"{self._clients.region}/{self._cluster_name}/{bare_name(role)}"
        return f"{PROFILE_PREFIX}{self._cluster_name[:90]}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def for_role(self, role: str) -> str:
        name = self.name_for(role)
        with self._lock:
            if name not in self._ready:
                self._ensure(name, bare_name(role))
                self._ready.add(name)
        return name

    def forget(self) -> None:
        """Check each profile again before its next use."""
        with self._lock:
            self._ready.clear()

    def _ensure(self, name: str, role: str) -> None:
        iam = self._clients.iam
        with calling("iam:GetInstanceProfile", ignore="NoSuchEntity"):
            if iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
                return
        with calling("iam:CreateInstanceProfile", ignore="EntityAlreadyExists"):
            iam.create_instance_profile(
                InstanceProfileName=name, Tags=tag_list(owner_tags(self._cluster_name))
            )
        # A profile holds one role, so LimitExceeded means that an earlier try added it.
        with calling("iam:AddRoleToInstanceProfile", ignore="LimitExceeded"):
            iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)
