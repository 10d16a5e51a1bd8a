"""Splits a fleet's types among launch templates, so that what each template tells its node is true."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tenon.model import labels
from tenon.model.cluster import Cluster
from tenon.model.frozen import FrozenMap
from tenon.model.instance_types import InstanceType, Offering
from tenon.model.manifests import NodeClass
from tenon.model.quantity import EFA, PODS
from tenon.model.taints import Taint
from tenon.provider.catalog.capacity import uses_raid0
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.classes.images import image_for
from tenon.provider.classes.resolver import Resolved
from tenon.provider.userdata import NodeSetup

# EC2's limit for one fleet.
MOST_TEMPLATES = 50


@dataclass(frozen=True, slots=True)
class SharedTemplateSpec:
    """The settings that all of a fleet's launch templates share."""

    cluster: Cluster
    node_class: NodeClass
    security_groups: tuple[str, ...]
    instance_profile: str
    tenancy: str


@dataclass(frozen=True, slots=True)
class LaunchTemplateSpec:
    """The inputs of one launch template."""

    shared: SharedTemplateSpec
    image_id: str
    setup: NodeSetup
    efa_count: int


@dataclass(frozen=True, slots=True)
class RequestedNode:
    """The labels, taints and devices that a claim and its pool ask for, whatever the instance type."""

    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    # The keys of the labels that the claim selects, which must be on the Node from its start.
    selected: Collection[str]
    efa: bool


Override = tuple[InstanceType, Offering]


def split(
    types: Sequence[InstanceType],
    hardware: Mapping[str, Hardware],
    resolved: Resolved,
    shared: SharedTemplateSpec,
    requested: RequestedNode,
) -> dict[LaunchTemplateSpec, list[Override]]:
    """`types` come cheapest first, so it is the dearest templates that are left out if there are too many."""
    keys = sorted(filter(labels.kubelet_may_set, {*labels.CAPABILITIES, *requested.selected}))
    groups: defaultdict[tuple[str, int, bool, int, object], list[Override]] = defaultdict(list)
    for instance_type in types:
        image = image_for(resolved.images, instance_type.labels)
        if image is None or instance_type.name not in hardware:
            continue
        raid0 = uses_raid0(hardware[instance_type.name], shared.node_class)
        efa_count = instance_type.capacity[EFA] if requested.efa else 0
        for offering in instance_type.offerings:
            own = offering.labels
            distinguishing = tuple(own.get(key, instance_type.labels.get(key)) for key in keys)
            groups[image.id, instance_type.capacity[PODS], raid0, efa_count, distinguishing].append(
                (instance_type, offering)
            )
    template_specs: defaultdict[LaunchTemplateSpec, list[Override]] = defaultdict(list)
    for (image_id, max_pods, raid0, efa_count, _), overrides in list(groups.items())[:MOST_TEMPLATES]:
        node_labels = {**_true_of_all(overrides), **requested.labels}
        settable = FrozenMap(sorted((k, v) for k, v in node_labels.items() if labels.kubelet_may_set(k)))
        setup = NodeSetup(labels=settable, taints=requested.taints, max_pods=max_pods, raid0=raid0)
        template_specs[LaunchTemplateSpec(shared, image_id, setup, efa_count)] += overrides
    return dict(template_specs)


def _true_of_all(overrides: Sequence[Override]) -> dict[str, str]:
    of_types = set.intersection(
        *(set(type_labels.items()) for type_labels in {t.labels for t, _ in overrides})
    )
    of_offerings = set.intersection(*(set(offering.labels.items()) for _, offering in overrides))
    return dict(of_types) | {key: value for key, value in of_offerings if value}
