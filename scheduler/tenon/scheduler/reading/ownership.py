"""Which objects stand above another by their owner references."""

from collections.abc import Mapping

from tenon.scheduler.reading.objects import Object, Objects
from tenon.scheduler.reading.pods import WORKLOAD_KINDS, Owner, references_of

# No real chain is longer, and references may run in a circle.
_MOST_OWNERS = 16


class Ownership:
    def __init__(self, objects: Objects, makers: Mapping[Owner, Owner]) -> None:
        """`makers` gives, by a kind and an object's key, that object if it makes that kind."""
        self._makers = makers
        self._known: dict[Owner, Object] = {
            (found.root.text("kind"), found.key): found for found in objects.others.values()
        }
        for kind in ("Pod", "DaemonSet", *WORKLOAD_KINDS):
            self._known.update(((kind, key), found) for key, found in objects.of(kind).items())

    def above(self, kind: str, key: str) -> list[Owner]:
        """Nearest first. The owners need not be in the input."""
        chain = [(kind, key)]
        for link in chain:
            owners = references_of(self._known[link]) if link in self._known else self._by_name(*link)
            chain += [owner for owner in owners[: _MOST_OWNERS - len(chain)] if owner not in chain]
        return chain[1:]

    def _by_name(self, kind: str, key: str) -> list[Owner]:
        """Of an object that is not in the input. A controller names what it makes after itself."""
        stem = key.rpartition("-")[0]
        maker = self._makers.get((kind, stem)) or self._makers.get(
            (kind, stem.removesuffix(f"-{kind.lower()}"))
        )
        return [maker] if maker else []
