"""Faults that the simulation must find. Each takes one fix out of the provider."""

from types import SimpleNamespace
from unittest.mock import patch

from tenon.provider.interruptions.holds import Holds
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.launch import fleet
from tenon.provider.launch.settling import Settling


def limits_trust_the_first_listing():
    return patch.object(Settling, "may_hide_instances", lambda *_: False)


def requests_repeat_exactly():
    """So EC2 replays a token's old answer: an empty fleet, or an instance that is long gone."""
    return patch.object(fleet, "secrets", SimpleNamespace(token_hex=lambda _: "0"))


def warnings_wait_only_30_seconds():
    build = Ledger.__init__
    return patch.object(Ledger, "__init__", lambda *given: build(*given[:-1], min(30, given[-1])))


def every_receipt_is_kept():
    add = Holds.add
    return patch.object(
        Holds, "add", lambda holds, message, ids: add(holds, message._replace(id=message.receipt), ids)
    )


# The kind of violation that each shows as.
FAULTS = {
    "limit": limits_trust_the_first_listing,
    "false shortage": requests_repeat_exactly,
    "phantom": requests_repeat_exactly,
    "lost interruption": warnings_wait_only_30_seconds,
    "backlog": every_receipt_is_kept,
}
