"""The order of a step's evictions. Large pods go first, so that small ones fill the gaps that they leave."""

from collections.abc import Mapping
from math import log2

from tenon.model.quantity import CPU, MEMORY
from tenon.scheduler.problem import Rules

# A core weighs as much as this much memory.
_BYTES_A_CORE = 4 << 30
# In cores. Each rank takes a few seconds, and pods this small fit anywhere.
_SMALLEST, _LARGEST = 1 / 4, 16
_SIZES = round(log2(_LARGEST / _SMALLEST)) + 1


def eviction_rank(requests: Mapping[str, int], rules: Rules) -> int:
    """The lowest goes first. A pod that must join others waits until they have moved."""
    cores = max(requests.get(CPU, 0) / 1000, requests.get(MEMORY, 0) / _BYTES_A_CORE)
    size = round(log2(_LARGEST / min(max(cores, _SMALLEST), _LARGEST)))
    return size + _SIZES * any(not term.weight for term in rules.affinity)
