"""A node class's smaller blocks: metadata service, CPU, enclaves, connection tracking, declared resources."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tenon.model import labels
from tenon.model.manifests.schema import FieldError, Flag, Integer, Schema, Text, frozen, milli, must, untyped
from tenon.model.quantity import GI, HUGEPAGES_PREFIX, MI, Resources

Switch = Literal["enabled", "disabled"]


def _whole(value: object) -> int:
    amount, fraction = divmod(milli(value), 1000)
    if fraction:
        raise FieldError("must be a whole number")
    return amount


_Whole = Annotated[int, BeforeValidator(_whole), untyped]


class MetadataOptions(Schema):
    http_endpoint: Switch = "enabled"
    http_protocol_ipv6: Switch = Field("disabled", alias="httpProtocolIPv6")
    http_put_response_hop_limit: Annotated[Integer, Field(ge=1, le=64)] = 1
    http_tokens: Literal["required", "optional"] = "required"


class CpuOptions(Schema):
    nested_virtualization: Switch | None = None


class ConnectionTracking(Schema):
    """Timeouts in seconds."""

    tcp_established_timeout: Annotated[Integer, Field(ge=60, le=432000)] | None = None
    udp_stream_timeout: Annotated[Integer, Field(ge=60, le=180)] | None = None
    udp_timeout: Annotated[Integer, Field(ge=30, le=60)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.tcp_established_timeout or self.udp_stream_timeout or self.udp_timeout):
            raise FieldError("needs tcpEstablishedTimeout, udpStreamTimeout or udpTimeout")
        return self


class EnclaveAllocator(Schema):
    """What the class's user data tells the Nitro Enclaves allocator to take from the node."""

    cpus: Annotated[Integer, Field(ge=1, le=4096)]
    # In bytes.
    memory: _Whole

    @property
    def hugepages(self) -> Resources:
        """The allocator holds its memory as hugepages, the largest that fit first."""
        small = self.memory % GI
        pages = {HUGEPAGES_PREFIX + "1Gi": self.memory - small, HUGEPAGES_PREFIX + "2Mi": small}
        return Resources(pages).without_zeros()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.memory < 64 * MI or self.memory % (2 * MI):
            raise FieldError("must be a multiple of 2Mi, and at least 64Mi", "memory")
        return self


class EnclaveOptions(Schema):
    enabled: Flag
    allocator: EnclaveAllocator | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.allocator and not self.enabled:
            raise FieldError("needs enabled: true", "allocator")
        return self


def _whole_pages(totals: Mapping[str, int]) -> Mapping[str, int]:
    for size, total in totals.items():
        if total % _whole(size):
            raise FieldError(f"must be the total memory in such pages, so a multiple of {size}", size)
    return totals


def is_extended(name: str) -> bool:
    return "/" in name and labels.is_key(name) and not labels.in_domain(name, "kubernetes.io")


# Page size to bytes in all.
Hugepages = Annotated[
    Mapping[Literal["64Ki", "2Mi", "32Mi", "1Gi"], _Whole], AfterValidator(_whole_pages), frozen
]
ExtendedResources = Annotated[
    Mapping[Annotated[Text, must(is_extended, "an extended resource, like example.com/device")], _Whole],
    frozen,
]
