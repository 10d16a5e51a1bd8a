"""What a claim's next fleet buys: reserved slots, what commitments pay for, spot, and then on-demand."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from tenon.model import labels
from tenon.model.errors import NoCapacity
from tenon.model.instance_types import InstanceType, Offering
from tenon.model.pools.matching import narrowed
from tenon.model.quantity import CPU, MEMORY
from tenon.model.requirements import Requirement
from tenon.provider.catalog.stock import Stock, partition_key
from tenon.provider.launch import choice
from tenon.provider.launch.committed import CommittedRoom
from tenon.provider.spot.steering import steered


class Wanted(NamedTuple):
    """Where one call for a claim stands."""

    name: str
    requirements: Sequence[Requirement]
    # How many instances the name has, and how many more it needs.
    had: int
    lacking: int
    # The turns that are over.
    tried: Collection[str]


class Purchase(NamedTuple):
    # What has been tried, once its fleet is answered. A part gets more turns while it brings instances.
    turn: str
    types: list[InstanceType]
    instances: int
    # EC2 must take the types in their order.
    is_ordered: bool = False

    @property
    def offering(self) -> Offering:
        """All have this one's capacity type, reservation and partition."""
        return self.types[0].offerings[0]


class _Held(NamedTuple):
    keys: tuple[str, ...]
    # How many instances its name will have, once the fleet's are in the inventory.
    until: int


class Purchases:
    def __init__(self, stock: Stock, room: CommittedRoom, launched: Callable[[str], int]) -> None:
        """`launched` counts a name's instances in the inventory."""
        self._stock, self._room, self._launched = stock, room, launched
        # By the name of each launch in flight.
        self._held: dict[str, _Held] = {}
        self._lock = threading.RLock()

    def hold(self, wanted: Wanted, types: Sequence[InstanceType]) -> Purchase | None:
        """Its room is kept from other launches until `release`. None if every turn is over."""
        self.release(wanted.name)
        if not any(
            own.is_prepaid or labels.PARTITION in own.labels for kind in types for own in kind.offerings
        ):
            return self._bought(wanted, types)
        with self._lock:
            if purchase := next(self._in_order(wanted, types), None):
                own = purchase.offering
                keys = (own.labels.get(labels.RESERVATION_ID, ""), _partition_of(own))
                self._held[wanted.name] = _Held(keys, wanted.had + purchase.instances)
            return purchase

    def release(self, name: str) -> None:
        self._room.release(name)
        with self._lock:
            self._held.pop(name, None)

    def _in_order(self, wanted: Wanted, types: Sequence[InstanceType]) -> Iterator[Purchase]:
        coming = Counter[str]()
        for name, held in self._held.items():
            coming.update(dict.fromkeys(held.keys, max(0, held.until - self._launched(name))))
        # A fleet takes each type and zone once, so it goes into one partition: the emptiest.
        sizes = self._stock.taken() + coming
        offerings = (own for kind in types for own in kind.offerings)
        partitions = {_partition_of(own): own.labels.get(labels.PARTITION) for own in offerings}
        part = wanted._replace(lacking=ceil(wanted.lacking / len(partitions)))
        ordered = [partitions[key] for key in sorted(partitions, key=lambda key: (sizes[key], key))]
        shares = [
            narrowed(types, [Requirement.one_of(labels.PARTITION, one)]) if one else types for one in ordered
        ]
        for share in shares:
            yield from _reserved(part, share, coming)
        for partition, share in zip(ordered, shares, strict=True):
            if not (
                sold := narrowed(
                    share, [Requirement.one_of(labels.CAPACITY_TYPE, labels.SPOT, labels.ON_DEMAND)]
                )
            ):
                continue
            if purchase := self._bought(
                part, sold, f" in {partition} after {wanted.had}" if partition else ""
            ):
                yield purchase
        if not wanted.tried:
            raise NoCapacity(
                "other launches have just taken the last slots of the reservations that it allows"
            )

    def _bought(self, wanted: Wanted, types: Sequence[InstanceType], where: str = "") -> Purchase | None:
        usual = steered(choice.shortlists(types, wanted.requirements), wanted.requirements, wanted.tried)
        turn = f"committed{where} after {wanted.had}"
        if self._room.in_force() and {turn, labels.ON_DEMAND + where}.isdisjoint(wanted.tried):
            ordinary = choice.ordinary_if_enough(types, ())
            if committed := self._room.hold(wanted.name, ordinary, wanted.had, wanted.lacking):
                return Purchase(turn, committed.types, committed.instances, is_ordered=True)
        left = (own for own in usual if own + where not in wanted.tried)
        return next((Purchase(own + where, usual[own], wanted.lacking) for own in left), None)


def _reserved(wanted: Wanted, types: Sequence[InstanceType], coming: Counter[str]) -> Iterator[Purchase]:
    """One reservation a fleet: the surest kind, and then the smallest type, which leaves the larger free."""

    def rank(pair: tuple[InstanceType, Offering]) -> tuple[object, ...]:
        kind, own = pair
        sureness = (
            own.labels[labels.RESERVATION_INTERRUPTIBLE],
            own.labels[labels.RESERVATION_TYPE] != "default",
        )
        return *sureness, choice.is_exotic(kind), kind.capacity[CPU], kind.capacity[MEMORY], own.count_of

    for kind, own in sorted(((k, o) for k in types for o in k.offerings if o.is_prepaid), key=rank):
        free, turn = (own.count or 0) - coming[own.count_of], f"{own.count_of} after {wanted.had}"
        if free > 0 and turn not in wanted.tried:
            yield Purchase(turn, [replace(kind, offerings=(own,))], min(free, wanted.lacking))


def _partition_of(offering: Offering) -> str:
    return partition_key(
        offering.labels.get(labels.PLACEMENT_GROUP_ID, ""), offering.labels.get(labels.PARTITION, "")
    )
