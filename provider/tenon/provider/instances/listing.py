"""Pages of DescribeInstances as records. Few instances change between listings, so few are parsed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from xml.etree.ElementTree import ParseError

from tenon.model.errors import Unavailable
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import calling
from tenon.provider.aws.filters import tag_map, where
from tenon.provider.instances import tags
from tenon.provider.instances.instance_xml import read_instances, split_reservations
from tenon.provider.instances.records import Record, Records

# The records of reservations, by the digest of their instances' XML.
_Reservations = dict[bytes, tuple[Record, ...]]

# Other callers share the client, and need botocore's whole answer.
_reading: ContextVar["Lister | None"] = ContextVar("lister", default=None)
_OWN_KEY = "TenonReservations"
# A page is in memory whole, and an instance can take 20 kB of it.
_PAGE_SIZE = 100


class Lister:
    def __init__(self, clients: Clients, cluster_name: str, records: Records) -> None:
        self._clients, self._cluster_name, self._records = clients, cluster_name, records
        self._last_listing: _Reservations = {}
        self._is_hooked = False

    def pages(self, *filters: Any) -> Iterator[list[Record]]:
        """The cluster's instances that pass the filters. Every page is asked of EC2, changed or not."""
        request = {
            "Filters": [where(f"tag:{tags.CLUSTER}", self._cluster_name), *filters],
            "MaxResults": _PAGE_SIZE,
        }
        listed: _Reservations = {}
        while True:
            page = self._page(request)
            reservations: _Reservations = page.get(_OWN_KEY, {})
            listed |= reservations
            left_to_botocore = (raw for found in page.get("Reservations", ()) for raw in found["Instances"])
            yield [
                *(record for found in reservations.values() for record in found),
                *self._owned(left_to_botocore),
            ]
            if not (token := page.get("NextToken")):
                break
            if token == request.get("NextToken"):
                raise Unavailable("ec2:DescribeInstances: the same page came twice")
            request["NextToken"] = token
        if not filters:
            self._last_listing = listed

    def _page(self, request: Mapping[str, Any]) -> Any:
        ec2 = self._clients.ec2
        if not self._is_hooked:
            event = "before-parse.ec2.DescribeInstances"
            ec2.meta.events.register(event, self._take_reservations, unique_id=f"lister-{id(self)}")
            self._is_hooked = True
        token = _reading.set(self)
        try:
            with calling("ec2:DescribeInstances"):
                return ec2.describe_instances(**request)
        finally:
            _reading.reset(token)

    def _take_reservations(
        self, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
    ) -> None:
        if _reading.get() is not self or response_dict["status_code"] != 200:
            return
        # An answer in any unusual form is left to botocore, whole.
        with suppress(ValueError, ParseError):
            instance_sets, rest = split_reservations(response_dict["body"])
            customized_response_dict[_OWN_KEY] = dict(map(self._reservation, instance_sets))
            response_dict["body"] = rest

    def _reservation(self, instance_set: bytes) -> tuple[bytes, tuple[Record, ...]]:
        digest = hashlib.sha256(instance_set).digest()
        if (known := self._last_listing.get(digest)) is not None:
            return digest, tuple(map(self._records.current, known))
        return digest, self._owned(read_instances(instance_set))

    def _owned(self, described: Iterable[Mapping[str, Any]]) -> tuple[Record, ...]:
        return tuple(
            self._records.from_api(raw)
            for raw in described
            if tags.is_owned(tag_map(raw.get("Tags", ())), self._cluster_name)
        )
