"""An offer is one way to get a new node: a pool, a type, one of its offerings and the custom labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.instance_types import InstanceType, Offering, offering_keys
from tenon.model.labels import is_custom
from tenon.model.requirements import Requirement, all_match
from tenon.model.taints import Taint
from tenon.scheduler.problem import PoolOffer, Problem
from tenon.scheduler.targets.index import LOCAL_KEYS, TargetIndex
from tenon.scheduler.targets.masks import Mask, grouped, lowest
from tenon.scheduler.targets.open_labels import LabelUsage, label_sets

if TYPE_CHECKING:
    from tenon.model.manifests import NodePool

# Stands for the name of a node that has none yet. No selector can spell it.
UNNAMED = "<new>"
# Labels that the kubelet, the cloud controller or the EBS driver copy from another.
COPIED = {**labels.ALIASES, labels.EBS_ZONE: labels.ZONE}


@dataclass(slots=True, eq=False)
class Offer:
    pool: "NodePool"
    type: InstanceType
    offering: Offering
    # The labels that do not come from the type. Offers that agree on them share one dict.
    place: dict[str, str]
    # What the choice goes by: the instance and its volumes.
    price: float
    taints: tuple[Taint, ...]
    cordoned: bool = False

    def label(self, key: str) -> str | None:
        if key in LOCAL_KEYS:
            return UNNAMED
        key = COPIED.get(key, key)
        return self.place[key] if key in self.place else self.type.labels.get(key)


class OfferIndex(TargetIndex):
    """Offers are many, but their labels come from a few places and types, so only those are read."""

    def __init__(self, offers: list[Offer]) -> None:
        super().__init__(offers)
        self._places = [(offers[lowest(m)], m) for m in grouped(id(offer.place) for offer in offers).values()]
        self._types = [(offers[lowest(m)], m) for m in grouped(id(offer.type) for offer in offers).values()]
        self._place_keys = {key for offer, _ in self._places for key in offer.place}

    def _own_values(self, key: str) -> dict[str, Mask]:
        of_place = key in LOCAL_KEYS or COPIED.get(key, key) in self._place_keys
        found: dict[str, Mask] = {}
        for offer, mask in self._places if of_place else self._types:
            if (value := offer.label(key)) is not None:
                found[value] = found.get(value, 0) | mask
        return found


def all_offers(problem: Problem, label_usage: LabelUsage) -> list[Offer]:
    """Cheapest first, so that a mask's lowest bit is its cheapest offer. Exhausted ones are included."""
    offers = [offer for source in problem.pools for offer in _offers(source, label_usage, problem.lost_zones)]
    offers.sort(key=lambda o: (o.price, o.type.name, o.pool.name, *o.offering.labels.values()))
    return offers


def owner_labels(pool: "NodePool") -> dict[str, str]:
    return {labels.NODE_POOL: pool.name, labels.NODE_CLASS: pool.node_class}


def is_zone_key(key: str) -> bool:
    return COPIED.get(key, key) in labels.ZONE_KEYS


def is_sold(offering: Offering) -> bool:
    return offering.available or offering.exhausted


def _offers(source: PoolOffer, label_usage: LabelUsage, lost_zones: frozenset[str]) -> Iterator[Offer]:
    if source.not_ready:
        return
    pool, owners = source.pool, owner_labels(source.pool)
    offered = offering_keys(source.instance_types)
    on_place: list[Requirement] = []
    on_type: list[Requirement] = []
    for requirement in pool.requirements:
        key = COPIED.get(requirement.key, requirement.key)
        of_place = is_custom(key) or key in owners or key in offered
        (on_place if of_place else on_type).append(Requirement(key, requirement.operator, requirement.values))
    customs = label_sets(pool, label_usage, offered)
    volumes = source.volume_price_per_hour
    places: dict[Labels, list[dict[str, str]]] = {}
    for instance_type in source.instance_types:
        if instance_type.unsuitable or not all_match(on_type, instance_type.labels):
            continue
        for offering in instance_type.offerings:
            if not is_sold(offering) or (lost_zones and offering.zone in lost_zones):
                continue
            if (allowed := places.get(offering.labels)) is None:
                candidates = (custom | owners | offering.labels for custom in customs)
                allowed = places[offering.labels] = [
                    place for place in candidates if all_match(on_place, place)
                ]
            for place in allowed:
                yield Offer(
                    pool, instance_type, offering, place, offering.price_per_hour + volumes, pool.taints
                )
