"""Offers EC2 the calm spot pools first."""

from collections.abc import Collection, Sequence

from tenon.model import labels
from tenon.model.instance_types import InstanceType
from tenon.model.pools.min_values import unmet_min_values
from tenon.model.requirements import Requirement

_CALM_SPOT = "calm spot"

# By turn, the types of its fleet.
_Shortlists = dict[str, list[InstanceType]]


def steered(
    shortlists: _Shortlists, requirements: Sequence[Requirement], tried: Collection[str]
) -> _Shortlists:
    """Add a first turn without the risky pools that a calm one can stand in for, within their premium.

    The usual turns follow, so a launch finds all that it would have found.
    """
    types = () if labels.SPOT in tried else shortlists.get(labels.SPOT, ())
    offerings = [offering for kind in types for offering in kind.offerings]
    calm_price = min((own.price_per_hour for own in offerings if not own.risk_premium), default=float("inf"))
    narrowed = (
        kind.with_offerings(
            tuple(own for own in kind.offerings if not own.risk_premium or own.price_with_risk < calm_price)
        )
        for kind in types
    )
    kept = [kind for kind in narrowed if kind.offerings]
    # One fleet buys one capacity type, so the turns together meet that one's minValues.
    varied = [requirement for requirement in requirements if requirement.key != labels.CAPACITY_TYPE]
    if sum(len(kind.offerings) for kind in kept) == len(offerings) or unmet_min_values(kept, varied):
        return shortlists
    return {_CALM_SPOT: kept} | shortlists
