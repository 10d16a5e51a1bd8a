"""Compares the answers that the soak's client got with the sandbox's instances."""

from collections import defaultdict
from statistics import median


def faults(history, truth, listed):
    """The offenders of each kind. `truth` is every instance ever launched, and `listed` is List's answer."""
    live = {instance.id for instance in truth if instance.state not in ("shutting-down", "terminated")}
    wanted = set().union(*history.launched.values()) - history.deleted
    by_name = defaultdict(set)
    for instance in truth:
        by_name[instance.tags.get("tenon:name")].add(instance.id)
    return {
        "leaked instances": live - wanted,
        # Even if the second one was terminated later.
        "names that launched twice": {
            n for n, ids in by_name.items() if ids - history.launched.get(n, set())
        },
        "instances terminated unasked": wanted - live,
        "instances that List lacks": live - listed,
        "ended instances that List has": listed - live,
        "lost interruptions": history.sent - history.heard,
        "answers outside the protocol": history.surprises,
    }


def memory_growth(samples):
    """From samples of (operations so far, resident bytes): the early size, the late one, and the slope.

    The first quarter fills caches and thread pools, and is left out. Medians ride over a listing's peak.
    """
    first, last = samples[0][0], samples[-1][0]

    def between(start, end):
        part = [sample for sample in samples if start <= (sample[0] - first) / (last - first) <= end]
        return median(done for done, _ in part), median(size for _, size in part)

    (early_done, early), (late_done, late) = between(0.25, 0.4), between(0.85, 1)
    return early, late, (late - early) / (late_done - early_done)
