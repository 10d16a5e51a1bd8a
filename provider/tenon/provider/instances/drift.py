"""Whether an instance differs from what its pool and class would launch now."""

import hashlib
import json
from functools import lru_cache
from typing import Any

from tenon.model.manifests import NodeClass, NodePool
from tenon.model.pools.matching import combined
from tenon.model.requirements import all_match
from tenon.provider.classes.images import image_for
from tenon.provider.classes.resolver import Resolved
from tenon.provider.instances.records import Record

# Hashes of different versions are never compared, so changing what goes into one drifts nothing.
_VERSION = "1:"


def _digest(fields: Any) -> str:
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return _VERSION + hashlib.sha256(text.encode()).hexdigest()[:20]


@lru_cache(maxsize=256)
def class_hash(node_class: NodeClass, ca_bundle: str) -> str:
    return _digest([node_class.drift_fields(), ca_bundle])


@lru_cache(maxsize=256)
def pool_hash(pool: NodePool) -> str:
    return _digest(pool.drift_fields())


def _differs(stored: str, current: str) -> bool:
    return stored.startswith(_VERSION) and stored != current


def drift_reason(
    record: Record, pool: NodePool, node_class: NodeClass, resolved: Resolved, ca_bundle: str
) -> str:
    """The first reason found, or nothing."""
    instance = record.instance
    image = image_for(resolved.images, instance.labels)
    # What EC2 does not report cannot be said to differ.
    groups, subnet = instance.security_group_ids, instance.subnet_id
    findings = {
        "NodeClassDrift": _differs(record.class_hash, class_hash(node_class, ca_bundle)),
        "AMIDrift": bool(instance.capacity) and (image is None or image.id != instance.image_id),
        "SecurityGroupDrift": groups and groups != set(resolved.security_groups),
        "SubnetDrift": subnet and all(each.id != subnet for each in resolved.subnets),
        "NodePoolDrifted": _differs(record.pool_hash, pool_hash(pool)),
        "RequirementsDrifted": not all_match(combined(pool, ()), instance.labels),
    }
    return next((reason for reason, found in findings.items() if found), "")
