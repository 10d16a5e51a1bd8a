"""The network interfaces that a class's instances are launched with."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tenon.model.manifests.schema import Count, FieldError, Schema, first_repeat


class NetworkInterface(Schema):
    network_card_index: Count
    device_index: Count
    interface_type: Literal["interface", "efa-only"]

    @property
    def place(self) -> tuple[int, int]:
        return self.network_card_index, self.device_index

    @property
    def is_efa(self) -> bool:
        return self.interface_type == "efa-only"


def _check(interfaces: Sequence[NetworkInterface]) -> tuple[NetworkInterface, ...]:
    if (index := first_repeat([own.place for own in interfaces])) is not None:
        raise FieldError("repeats the card and device index of another", index)
    if interfaces and not any(own.place == (0, 0) and not own.is_efa for own in interfaces):
        raise FieldError("needs one of type interface with networkCardIndex 0 and deviceIndex 0")
    cards = [own.network_card_index if own.is_efa else own for own in interfaces]
    if (index := first_repeat(cards)) is not None:
        raise FieldError("a network card takes only one EFA", index)
    return tuple(sorted(interfaces, key=lambda own: own.place))


NetworkInterfaces = Annotated[tuple[NetworkInterface, ...], Field(max_length=150), AfterValidator(_check)]
