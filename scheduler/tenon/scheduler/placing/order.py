"""The order in which kinds of pod choose their places."""

from collections.abc import Iterable

from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.rulebook import Profile
from tenon.scheduler.sites.masks import Mask
from tenon.scheduler.world import Kind, World


def in_order(world: World, kinds: Iterable[Kind], launchable: Mask) -> list[Kind]:
    """By priority. Within one, those with the least choice go first, and then the largest."""
    ranks: dict[Profile, tuple[bool, int, int]] = {}

    def key(kind: Kind) -> tuple[int, tuple[bool, int, int], int, int]:
        if (rank := ranks.get(kind.profile)) is None:
            allowed = world.allowed(kind.profile)
            rank = ranks[kind.profile] = bool(allowed & launchable), _stage(kind.profile), allowed.bit_count()
        return -kind.template.priority, rank, -kind.size[0], -kind.size[1]

    return sorted(kinds, key=key)


def _stage(profile: Profile) -> int:
    """A rule sees only the pods placed before, so the pods without rules go late, where they bind nobody."""
    rules = profile.between_pods
    if any(isinstance(rule, Affinity) and rule.tally not in profile.feeds for rule in rules):
        return 3  # It follows others, so they must be there.
    if not rules:
        return 2
    return 0 if any(rule.tally.is_local for rule in rules) else 1
