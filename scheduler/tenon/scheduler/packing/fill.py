"""Fills one node with the pods that best match the room it has left."""

import numpy as np

from tenon.scheduler.packing.cover import Floats, Indices
from tenon.scheduler.packing.unpacked import Draft, Unpacked

# The share of the remaining room that is filled between two looks at the unpacked items.
_STRIDE = 0.4
# Large pods go first, since small ones can fill any gap later.
_LARGE_BONUS = 0.7
# Near the end, a pod that closes the gap beats one that leaves a sliver.
_SNUG_BONUS = 0.4
_MOST_PER_LOOK = 96


def fill(unpacked: Unpacked, buckets: Indices, room: Floats, weights: Floats, urgency: Floats) -> Draft:
    """`weights` says how much it matters to use up each resource, and `urgency` to place each conflict set.

    A pod scores what the remaining room would yield if pods like it filled that room alone. This is highest
    for one with the room's own proportions, so the resources run out together.
    """
    draft = Draft(unpacked.axes)
    sizes, conflict_of = unpacked.sizes[:, buckets], unpacked.conflict_of[buckets]
    worth = (weights / np.maximum(room, 1.0)) @ sizes
    worth *= (1 + _LARGE_BONUS / worth.max() * worth) * urgency[conflict_of]
    numbers = buckets.tolist()
    while True:
        share = (sizes / np.maximum(room - draft.used, 0.5)[:, None]).max(axis=0)
        worth[share > 1] = 0
        score = worth * (1 / share + _SNUG_BONUS)
        order = (-score).argsort(kind="stable")[:_MOST_PER_LOOK]
        if not worth[order[0]]:
            return draft
        spent = 0.0
        for index in order.tolist():
            if not worth[index]:
                continue
            item_share = float(share[index])
            wanted = int((_STRIDE - spent) / item_share) if spent else int(_STRIDE / item_share) or 1
            if wanted <= 0:
                break
            got = unpacked.draw(draft, numbers[index], wanted)
            spent += got * item_share
            if got < wanted:
                worth[index] = 0
            if (conflict := conflict_of[index]) < len(unpacked.conflicts):
                tally = unpacked.conflicts[conflict][0]
                if tally in draft.caps and draft.counts.get(tally, 0) >= draft.caps[tally]:
                    worth[conflict_of == conflict] = 0


def urgency_of(unpacked: Unpacked, nodes: float) -> Floats:
    """A conflict set that needs about as many nodes as will be bought must have a member on each."""
    pressure: Floats = np.minimum(unpacked.nodes_needed() / max(nodes, 1.0), 1.0)
    return 1 + 8 * pressure**2
