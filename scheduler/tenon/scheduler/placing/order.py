"""The order in which pod classes are placed."""

from collections.abc import Iterable

from tenon.scheduler.compiled import CompiledProblem, PodClass
from tenon.scheduler.constraints.affinity import Affinity
from tenon.scheduler.constraints.compiler import Profile
from tenon.scheduler.targets.masks import Mask


def in_order(compiled: CompiledProblem, pod_classes: Iterable[PodClass], launchable: Mask) -> list[PodClass]:
    """By priority. Within one, nominated pods lead, then those with the least choice, then the largest."""
    ranks: dict[Profile, tuple[bool, int, int]] = {}

    def key(pod_class: PodClass) -> tuple[int, bool, tuple[bool, int, int], int, int, int]:
        if (rank := ranks.get(pod_class.profile)) is None:
            allowed = compiled.allowed(pod_class.profile)
            rank = ranks[pod_class.profile] = (
                bool(allowed & launchable),
                _stage(pod_class.profile),
                allowed.bit_count(),
            )
        template, size = pod_class.template, pod_class.size
        # A claim that fewer volumes or devices fit takes from more slots.
        return (
            -template.priority,
            not template.rules.nominated,
            rank,
            -len(template.slots),
            -size[0],
            -size[1],
        )

    return sorted(pod_classes, key=key)


def _stage(profile: Profile) -> int:
    """A rule sees only the pods placed before, so the pods without rules go late, where they bind nobody."""
    rules = profile.between_pods
    if any(isinstance(rule, Affinity) and rule.tally not in profile.feeds for rule in rules):
        return 3  # It follows others, so they must be there.
    if not rules:
        return 2
    return 0 if any(rule.tally.is_local for rule in rules) else 1
