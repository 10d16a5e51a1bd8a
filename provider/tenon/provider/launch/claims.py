"""Checks on a claim, and on whether the instances that its name already has are an answer to it."""

import re
from collections.abc import Sequence

from tenon.model import labels
from tenon.model.errors import InvalidInput, NameUsed
from tenon.model.instances import MOST_INSTANCES, Claim, Launch
from tenon.model.pools.matching import combined
from tenon.model.requirements import all_match
from tenon.provider.instances.records import Record

_NAME = re.compile(r"[!-~]([ -~]{0,251}[!-~])?")


def check_claim(claim: Claim) -> None:
    if not _NAME.fullmatch(claim.name):
        problem = "must be 1 to 253 printable ASCII characters, with no space at either end"
        raise InvalidInput(problem, field="name")
    if not 1 <= claim.count <= MOST_INSTANCES:
        raise InvalidInput(f"must be from 1 to {MOST_INSTANCES}", field="count")
    if any(requirement.key == labels.HOSTNAME for requirement in claim.requirements):
        raise InvalidInput(f"a new node's {labels.HOSTNAME} cannot be chosen", field="requirements")


def replayed(claim: Claim, records: Sequence[Record]) -> Launch:
    """The answer to a claim whose name has launched `records`."""
    living = tuple(record.instance for record in records if not record.instance.is_terminating)
    first = living[0] if living else records[0].instance
    requirements = combined(None, claim.requirements)
    problem = ""
    if not living and first.launch_failure:
        problem = f"which EC2 terminated at its launch ({first.launch_failure.message})"
    elif not living:
        problem = "which has been terminated"
    elif first.node_pool != claim.node_pool:
        problem = f"which is of NodePool {first.node_pool}"
    elif records[0].count not in (0, claim.count):
        problem = f"with a count of {records[0].count}"
    elif not all(all_match(requirements, instance.labels) for instance in living):
        problem = "which does not meet these requirements"
    elif not all(_may_have_held(record, claim) for record in records if not record.instance.is_terminating):
        problem = "which is too small for these resources"
    if problem:
        raise NameUsed(
            f"the name {claim.name!r} has launched {first.id}, {problem}; use a new name",
            details={"providerId": first.provider_id},
        )
    short = len(living) < claim.count
    return Launch(
        living, shortfall=f"this name has {len(living)} of {claim.count} instances" if short else ""
    )


def _may_have_held(record: Record, claim: Claim) -> bool:
    """A Node that turns out smaller than was promised is still the answer to the claim that launched it."""
    return not record.spec.most_promised or record.spec.most_promised.holds(claim.resources)
