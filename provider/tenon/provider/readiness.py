"""Whether a class can really launch: it resolves, a rehearsal passes, and real launches have not failed."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from tenon.model.class_status import ClassStatus, Concern, ResolvedImage, ResolvedSubnet
from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, NoCapacity, NodeClassNotReady, Unavailable
from tenon.model.manifests import Manifests, NodeClass, NodePool
from tenon.provider.classes.profiles import bare_name
from tenon.provider.classes.resolver import Resolved
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Verdict
from tenon.provider.doctor.launching import dry_runs, first_request
from tenon.provider.instances.drift import class_hash
from tenon.provider.instances.records import Record
from tenon.provider.launch.blame import SECONDS_BLAMED
from tenon.provider.launch.fleet import FleetRequest
from tenon.provider.launch.template_data import template_data

_SECONDS_PASSED, _SECONDS_FAILED = 1800, 30


class _Rehearsal(NamedTuple):
    inputs: object
    fault: str
    until: float


class Readiness:
    def __init__(self, cloud: Cloud, clock: Clock) -> None:
        self._cloud, self._clock = cloud, clock
        self._rehearsals: dict[str, _Rehearsal] = {}
        # By class, its newest instance, and the inventory's version that this is of.
        self._newest: tuple[int, dict[str, Record]] = (-1, {})

    def status_of(self, name: str, manifests: Manifests) -> ClassStatus:
        """From memory, unless the class or one of its pools has changed."""
        node_class = manifests.classes[name]
        resolved = self._cloud.resolver.as_far_as_possible(node_class)
        findings = {concern: resolved.faults.get(concern, "") for concern in Concern}
        if resolved.faults:
            del findings[Concern.LAUNCH]
        else:
            findings[Concern.LAUNCH] = (
                self._rehearsed(node_class, resolved, manifests)
                or self._cloud.class_faults.of(node_class)
                or self._ended_at_launch(node_class)
            )
        role = resolved.role
        return ClassStatus(
            findings,
            tuple(ResolvedSubnet(subnet.id, subnet.zone, subnet.zone_id) for subnet in resolved.subnets),
            resolved.security_groups,
            tuple(dict.fromkeys(ResolvedImage(image.id, image.arch) for image in resolved.images)),
            self._cloud.profile_name(role) if role else bare_name(resolved.instance_profile),
            tuple(own for own in resolved.reservations if own.state == "active"),
        )

    def _rehearsed(self, node_class: NodeClass, resolved: Resolved, manifests: Manifests) -> str:
        pools = [pool for pool in manifests.pools.values() if pool.node_class == node_class.name]
        inputs = (node_class, pools, replace(resolved, subnets=()), self._cloud.cluster)
        last, now = self._rehearsals.get(node_class.name), self._clock.monotonic()
        if last and now < last.until and last.inputs == inputs:
            return last.fault
        fault = self._rehearse(node_class, pools)
        fresh = _Rehearsal(inputs, fault, now + (_SECONDS_FAILED if fault else _SECONDS_PASSED))
        kept = {name: own for name, own in self._rehearsals.items() if name in manifests.classes}
        self._rehearsals = kept | {node_class.name: fresh}
        return fault

    def _rehearse(self, node_class: NodeClass, pools: Sequence[NodePool]) -> str:
        """A pool's labels and taints go into the user data, so the longest of them is tried too."""
        own_name = f"EC2NodeClass/{node_class.name}"
        try:
            plain = first_request(self._cloud, NodePool("", node_class.name), node_class)
            requests = [plain, *self._wordiest(pools, node_class)]
            for request in requests:
                request.tags()
                for template_spec in request.overrides:
                    template_data(template_spec)
            findings = list(dry_runs(self._cloud, requests[-1]))
        except (InvalidInput, NodeClassNotReady) as error:
            return str(error).removeprefix(f"{own_name}: ").removeprefix("NodePool/: ")
        except (NoCapacity, Unavailable):
            return ""  # Neither says anything of the class.
        return "; ".join(
            f"{found.text}; {found.remedy}" for found in findings if found.verdict is Verdict.FAIL
        )

    def _wordiest(self, pools: Iterable[NodePool], node_class: NodeClass) -> list[FleetRequest]:
        def length(pool: NodePool) -> int:
            return len(str([pool.fixed_labels(), *map(str, (*pool.taints, *pool.startup_taints))]))

        for pool in sorted(pools, key=length, reverse=True):
            # A pool that allows no type is at fault itself.
            with suppress(InvalidInput, NoCapacity):
                return [first_request(self._cloud, pool, node_class)]
        return []

    def _ended_at_launch(self, node_class: NodeClass) -> str:
        """No dry run reaches the volumes, so only an instance shows that a key or a snapshot is unusable."""
        inventory = self._cloud.inventory
        if self._newest[0] != (version := inventory.version):
            records = sorted(inventory.records(), key=lambda record: record.instance.launched_at)
            self._newest = version, {record.instance.node_class: record for record in records}
        record = self._newest[1].get(node_class.name)
        failure = record.instance.launch_failure if record else None
        if not (record and failure and failure.code.startswith("Client.")) or failure.is_shortage:
            return ""
        is_recent = self._clock.now() - record.instance.launched_at < timedelta(seconds=SECONDS_BLAMED)
        is_same = record.class_hash == class_hash(node_class, self._cloud.cluster.ca_bundle)
        return f"EC2 terminated {record.instance.id}: {failure.message}" if is_recent and is_same else ""
