"""Launch templates, named after their content, made on demand and deleted when idle."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tenon.model.clock import Clock
from tenon.model.instances import DELETED_MARK
from tenon.model.manifests import AmiFamily
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_list, tag_map, where
from tenon.provider.concurrency import KeyedLock
from tenon.provider.instances import tags
from tenon.provider.launch.settling import ANY_POOL
from tenon.provider.launch.template_data import common_tags, template_data
from tenon.provider.launch.template_specs import LaunchTemplateSpec

PREFIX = "tenon/"
IDLE_SECONDS = 600

# Within EC2's burst, so that a sweep never waits.
_MOST_DELETES_A_SWEEP = 40
_PARALLEL_CREATES = 8
_NOTE = f"{tags.MARK_PREFIX}{DELETED_MARK}/"


@lru_cache(maxsize=4096)
def template_name(template_spec: LaunchTemplateSpec) -> str:
    content = json.dumps(template_data(template_spec), sort_keys=True)
    return PREFIX + hashlib.sha256(content.encode()).hexdigest()[:32]


@dataclass(slots=True)
class _KnownTemplate:
    known_since: float
    used_at: float


class Templates:
    def __init__(self, clients: Clients, clock: Clock, cluster_name: str, settle_seconds: float) -> None:
        # A template is also the sign that a launch may be still to show.
        self._idle_seconds = max(IDLE_SECONDS, 2 * settle_seconds)
        self._clients, self._clock, self._cluster_name = clients, clock, cluster_name
        self._entries: dict[str, _KnownTemplate] = {}
        self._names = KeyedLock()
        # The instance ids that the last sweep found noted.
        self.noted_deletions: frozenset[str] = frozenset()

    def ensure(self, template_specs: Sequence[LaunchTemplateSpec], pool: str) -> None:
        if missing := [spec for spec in template_specs if not self._touch(template_name(spec))]:
            with ThreadPoolExecutor(_PARALLEL_CREATES, thread_name_prefix="template") as creating:
                # Each gets a copy of the context, which holds the caller's deadline.
                calls = [creating.submit(copy_context().run, self._create, spec, pool) for spec in missing]
                for created in calls:
                    created.result()

    def busy_pools(self) -> set[str]:
        """The pools that may have launched lately, since a template outlasts its launches by minutes."""
        return {tag_map(raw["Tags"]).get(tags.NODE_POOL, ANY_POOL) for raw in self._listed()}

    def _touch(self, name: str) -> bool:
        with self._names.holding(name):
            if entry := self._entries.get(name):
                entry.used_at = self._clock.monotonic()
            return entry is not None

    def _create(self, template_spec: LaunchTemplateSpec, pool: str) -> None:
        name = template_name(template_spec)
        with self._names.holding(name):
            if name in self._entries:
                return
            data: Any = template_data(template_spec)
            found = common_tags(template_spec.shared)
            # Tenon's own user data names the pool. A Custom class's template may serve several.
            if template_spec.shared.node_class.family is not AmiFamily.CUSTOM:
                found[tags.NODE_POOL] = pool
            owned: Any = {"ResourceType": "launch-template", "Tags": tag_list(found)}
            with calling(
                "ec2:CreateLaunchTemplate", ignore="InvalidLaunchTemplateName.AlreadyExistsException"
            ):
                self._clients.ec2.create_launch_template(
                    LaunchTemplateName=name, LaunchTemplateData=data, TagSpecifications=[owned]
                )
            now = self._clock.monotonic()
            self._entries[name] = _KnownTemplate(now, now)

    def doubt(self, template_specs: Iterable[LaunchTemplateSpec], known_before: float) -> None:
        """EC2 misses one of these. Those made since `known_before` are more likely slow to show than gone."""
        for name in map(template_name, template_specs):
            with self._names.holding(name):
                if name in self._entries and self._entries[name].known_since < known_before:
                    del self._entries[name]

    def sweep(self) -> None:
        """Take on the templates that an earlier run left, and delete those that have been idle."""
        now, listed = self._clock.monotonic(), self._listed()
        for raw in listed:
            self._entries.setdefault(raw["LaunchTemplateName"], _KnownTemplate(now, now))
        keys = (key for raw in listed for key in tag_map(raw["Tags"]))
        self.noted_deletions = frozenset(key.removeprefix(_NOTE) for key in keys if key.startswith(_NOTE))
        for name in list(filter(self._is_idle, list(self._entries)))[:_MOST_DELETES_A_SWEEP]:
            with self._names.holding(name):
                if self._is_idle(name):
                    del self._entries[name]
                    with calling(
                        "ec2:DeleteLaunchTemplate", ignore="InvalidLaunchTemplateName.NotFoundException"
                    ):
                        self._clients.ec2.delete_launch_template(LaunchTemplateName=name)

    def note_deletion(self, instance_id: str) -> bool:
        """Keep the id of an instance that is too new to be tagged. Any recent launch has left a template."""
        if listed := self._listed():
            roomiest = min(listed, key=lambda raw: len(raw["Tags"]))["LaunchTemplateId"]
            with calling("ec2:CreateTags"):
                self._clients.ec2.create_tags(
                    Resources=[roomiest], Tags=tag_list({_NOTE + instance_id: "true"})
                )
        return bool(listed)

    def _is_idle(self, name: str) -> bool:
        entry = self._entries.get(name)
        return entry is not None and self._clock.monotonic() - entry.used_at > self._idle_seconds

    def _listed(self) -> list[Any]:
        with calling("ec2:DescribeLaunchTemplates"):
            paginator = self._clients.ec2.get_paginator("describe_launch_templates")
            return [
                raw
                for page in paginator.paginate(Filters=[where(f"tag:{tags.CLUSTER}", self._cluster_name)])
                for raw in page["LaunchTemplates"]
                if raw["LaunchTemplateName"].startswith(PREFIX)
                and tags.is_owned(tag_map(raw.get("Tags", ())), self._cluster_name)
            ]
