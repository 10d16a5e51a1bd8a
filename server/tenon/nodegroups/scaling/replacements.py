"""Puts the replacement of a group's member into a group, or Cluster Autoscaler could never scale it down."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from tenon.model import labels
from tenon.model.instances import Claim, Instance
from tenon.model.pools.candidates import available
from tenon.model.pools.matching import combined, narrowed
from tenon.nodegroups.groups.group import SHAPE_LABEL, Group

_TRIES_A_CAPACITY_TYPE = 3
_DEVICES = (labels.GPU_NAME, labels.ACCELERATOR_NAME)


def claims_for(
    old: Instance, claim: Claim, groups: Iterable[Group], may_have_launched: Callable[[str], bool]
) -> list[Claim]:
    """The claims to try in order. There are none if no group will do; pending pods then cause a scale-up."""
    own = [group for group in groups if group.pool.name == old.node_pool]
    # The order changes with what is in stock, and a retry must not launch a second one in another group.
    if launched := [group for group in own if may_have_launched(_name(claim, group))]:
        return [_claim(claim, launched[0])]
    ranked = sorted(
        (group for group in own if _can_stand_in(group, old, claim)), key=lambda group: _rank(group, old)
    )
    return [
        _claim(claim, group)
        for capacity_type in labels.CAPACITY_TYPES
        for group in [group for group in ranked if group.capacity_type == capacity_type][
            :_TRIES_A_CAPACITY_TYPE
        ]
    ]


def _name(claim: Claim, group: Group) -> str:
    return f"{claim.name}-{hashlib.sha256(group.id.encode()).hexdigest()[:8]}"


def _claim(claim: Claim, group: Group) -> Claim:
    return group.claim(replace(claim, name=_name(claim, group)))


def _can_stand_in(group: Group, old: Instance, claim: Claim) -> bool:
    """The old node's pods may have chosen it for its architecture, devices or capabilities."""
    types = available(narrowed(group.types, combined(None, claim.requirements)), claim.avoid)
    found = group.types[0].labels
    kept = (labels.NESTED_VIRTUALIZATION, labels.NITRO_ENCLAVES)
    return (
        any(instance_type.allocatable.holds(claim.resources) for instance_type in types)
        and group.own_labels_meet(claim.requirements)
        and all(found.get(key) == old.labels.get(key) for key in (labels.ARCH, *_DEVICES))
        and all(found.get(key) == "true" for key in kept if old.labels.get(key) == "true")
    )


def _rank(group: Group, old: Instance) -> tuple[bool, bool, float, str]:
    # Pods with volumes cannot leave the zone.
    is_unlike = group.shape.name != old.labels.get(SHAPE_LABEL)
    return group.zone != old.zone, is_unlike, group.price_per_hour, group.id
