"""A node group: the types of one NodePool that have one shape and equal offering labels."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tenon.model import labels
from tenon.model.frozen import FrozenMap, Labels
from tenon.model.instance_types import InstanceType, Offering, selecting
from tenon.model.instances import GROUP_MARK, Claim, Instance
from tenon.model.manifests import AmiFamily, Manifests, NodeClass, NodePool
from tenon.model.manifests.sizing import sizing_of
from tenon.model.pools.limits import largest
from tenon.model.pools.matching import combined, pool_labels, tenancy_for
from tenon.model.pools.min_values import without_min_values
from tenon.model.quantity import EFA, Resources
from tenon.model.requirements import Operator, Requirement
from tenon.model.taints import Taint
from tenon.nodegroups.groups.shapes import Shape

SHAPE_LABEL = "tenon.sh/node-shape"
# Cluster Autoscaler holds a node with this label to be unready until it offers an NVIDIA GPU.
GPU_LABEL = "k8s.amazonaws.com/accelerator"

NVIDIA_GPU = "nvidia.com/gpu"
_POD_ENI = "vpc.amazonaws.com/pod-eni"
# An offering's other labels go into the id's digest.
_SPELLED_IN_ID = {labels.CAPACITY_TYPE, *labels.ZONE_KEYS}
_SET_WITHOUT_USER_DATA = {labels.ARCH, labels.OS, labels.WINDOWS_BUILD}
_SET_WITHOUT_USER_DATA |= {labels.INSTANCE_TYPE, labels.REGION, labels.ZONE}


class Template(NamedTuple):
    """The template node that Cluster Autoscaler simulates a scale-up with."""

    labels: Labels
    taints: tuple[Taint, ...]
    capacity: Resources
    allocatable: Resources


def id_prefix(*parts: str) -> str:
    """How the ids begin that have this pool, and then capacity type, shape and zone. None holds a `_`."""
    return "".join(f"{part}_" for part in parts)


@dataclass(frozen=True, eq=False)
class Origin:
    """A pool and its class as they were when groups were made of them."""

    pool: NodePool
    node_class: NodeClass
    patches_nodes: bool
    # The keys of the labels that come from the class's offerings.
    offering_keys: tuple[str, ...]
    # No group is then ruled out by `minValues`, and each launch offers what its group has.
    relaxes_min_values: bool

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        own = combined(self.pool, ())
        return without_min_values(own) if self.relaxes_min_values else own

    @cached_property
    def labels(self) -> dict[str, str]:
        own = [r for r in self.requirements if r.key not in self.offering_keys]
        return pool_labels(self.pool, own)

    @cached_property
    def digest(self) -> str:
        """Part of the stored group id. It covers what would make an old node a false sample of a new one."""
        taints = sorted(map(str, self.pool.taints))
        fields = [self.labels, taints, tenancy_for(self.requirements), json.loads(sizing_of(self.node_class))]
        return _digest(fields)

    def reaches_node(self, key: str) -> bool:
        if self.patches_nodes or key in _SET_WITHOUT_USER_DATA:
            return True
        if self.node_class.family is AmiFamily.CUSTOM:
            return key in self.pool.labels  # Its own user data has to set these.
        return labels.kubelet_may_set(key)


@dataclass(frozen=True, eq=False)
class Group:
    origin: Origin
    offering_labels: Labels
    shape: Shape
    # Cheapest first, each with its one offering here.
    types: tuple[InstanceType, ...]

    @cached_property
    def id(self) -> str:
        digest = self.origin.digest
        if unspelled := {
            key: value for key, value in self.offering_labels.items() if key not in _SPELLED_IN_ID
        }:
            digest = _digest([digest, unspelled])
        return id_prefix(self.pool.name, self.capacity_type, self.shape.name, self.zone) + digest

    @property
    def capacity_type(self) -> str:
        return self.offering_labels[labels.CAPACITY_TYPE]

    @property
    def zone(self) -> str:
        return self.offering_labels[labels.ZONE]

    @property
    def pool(self) -> NodePool:
        return self.origin.pool

    @property
    def manifests(self) -> Manifests:
        return Manifests.of(self.pool, self.origin.node_class)

    @cached_property
    def in_stock(self) -> tuple[InstanceType, ...]:
        return tuple(instance_type for instance_type in self.types if instance_type.offerings[0].available)

    @property
    def offering(self) -> Offering:
        """That of its cheapest type. Where it has a count, all of the group's share that."""
        return (self.in_stock or self.types)[0].offerings[0]

    @cached_property
    def largest_capacity(self) -> Resources:
        """What a node that is not launched yet counts for against the pool's limits."""
        return largest(instance_type.capacity for instance_type in self.types)

    @property
    def price_per_hour(self) -> float:
        return self.offering.price_per_hour

    @cached_property
    def price_with_risk(self) -> float:
        return min(kind.offerings[0].price_with_risk for kind in self.in_stock or self.types)

    @cached_property
    def own_labels(self) -> Labels:
        # Volumes may be bound to the EBS driver's zone label, which it sets only once it runs on the node.
        found = {SHAPE_LABEL: self.shape.name, labels.EBS_ZONE: self.zone}
        first = self.types[0]
        if first.capacity[NVIDIA_GPU] and labels.GPU_NAME in first.labels:
            found[GPU_LABEL] = self.origin.labels.get(GPU_LABEL, first.labels[labels.GPU_NAME])
        return FrozenMap(found)

    @cached_property
    def template(self) -> Template:
        """What is true of a node of any of the types."""
        shared = dict(set.intersection(*(set(instance_type.labels.items()) for instance_type in self.types)))
        of_offering = {key: value for key, value in self.offering_labels.items() if value}
        found = {**shared, **of_offering, **self.origin.labels, **self.own_labels}
        # A node has EFA only if its launch asks for it, and branch interfaces only in some clusters.
        declared = {*self.origin.node_class.extended_resources, *self.types[0].overlaid_capacity}
        absent = {_POD_ENI} - declared
        if not (self.shape.efa or self.origin.node_class.efa_interfaces):
            absent.add(EFA)
        return Template(
            FrozenMap({key: value for key, value in found.items() if self.origin.reaches_node(key)}),
            self.pool.taints,
            _least([instance_type.capacity for instance_type in self.types], absent),
            _least([instance_type.allocatable for instance_type in self.types], absent),
        )

    def own_labels_meet(self, requirements: Iterable[Requirement]) -> bool:
        """Judges only the labels that come from the group and not from its pool or its types."""
        return all(
            requirement.matches(self.own_labels)
            for requirement in requirements
            if requirement.key in self.own_labels
        )

    def claim(self, base: Claim) -> Claim:
        """`base`, confined to this group and made to join it."""
        # A launch would refuse these, since the pool knows nothing of them.
        left = (requirement for requirement in base.requirements if requirement.key not in self.own_labels)
        confined = (
            Requirement.one_of(
                labels.INSTANCE_TYPE, *sorted(instance_type.name for instance_type in self.types)
            ),
            *selecting(self.offering_labels, self.origin.offering_keys),
            # A node registers with the labels that its claim selects, and the template promises these.
            *(
                Requirement(key, Operator.EXISTS)
                for key in self.template.labels
                if key in self.types[0].labels
            ),
        )
        return replace(
            base,
            requirements=(*left, *confined),
            resources=Resources({EFA: 1, **base.resources}) if self.shape.efa else base.resources,
            labels=FrozenMap({**base.labels, **self.own_labels}),
            marks=FrozenMap({**base.marks, GROUP_MARK: self.id}),
        )


def template_like(instance: Instance) -> Template:
    """For a group that the pools no longer make."""
    return Template(instance.labels, instance.taints, instance.capacity, instance.allocatable)


def _digest(fields: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:8]


def _least(amounts: Sequence[Mapping[str, int]], absent: Iterable[str]) -> Resources:
    names = amounts[0].keys() - absent
    return Resources({name: min(amount.get(name, 0) for amount in amounts) for name in names}).without_zeros()
