"""Moves pods off a wasteful node, into the spare room of others or onto others bought a size larger.

Unlike a repack, this works between nodes that no one offer could replace, such as those of different zones.
"""

from collections.abc import Callable
from typing import NamedTuple

from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.load import Item, Load, Purchase

# The search is quadratic in the nodes, so only the most wasteful take part.
_MOST_NODES = 32
_MOST_PODS_MOVED = 32
_CHEAPER = 1e-9


class _Bought(NamedTuple):
    offer: int
    contents: tuple[tuple[Item, int], ...]
    load: Load


class Moves:
    def __init__(self, chooser: OfferChooser, budget: Budget, tick: Callable[[int], None]) -> None:
        self._chooser, self._budget, self._tick = chooser, budget, tick

    def improved(self, purchases: list[Purchase], negligible: float) -> list[Purchase]:
        ranked = sorted(purchases, key=lambda purchase: -purchase.waste)
        nodes = {
            number: _Bought(purchase.offer, purchase.contents, Load.of(purchase.contents))
            for number, purchase in enumerate(ranked[:_MOST_NODES])
        }
        small = [number for number in nodes if sum(n for _, n in nodes[number].contents) <= _MOST_PODS_MOVED]
        for source in sorted(small, key=lambda number: self._cost(nodes[number])):
            self._tick(0)
            for upsize in (False, True):
                if source in nodes and self._cost(nodes[source]) > negligible:
                    nodes = self._unloaded(nodes, source, upsize=upsize)
        return [*ranked[_MOST_NODES:], *(Purchase(node.offer, node.contents) for node in nodes.values())]

    def _unloaded(self, nodes: dict[int, _Bought], source: int, *, upsize: bool) -> dict[int, _Bought]:
        """Move the source's pods one by one, largest first, and keep the cheapest point on the way."""
        offers = self._chooser.offer_table.offers
        others, start = dict(nodes), nodes[source]
        del others[source]
        budget = self._budget.after(offers[start.offer], -1)
        left, extra, least = dict(start.contents), 0.0, self._cost(start) - _CHEAPER
        pods = sorted(
            (item for item, n in start.contents for _ in range(n)), key=lambda s: s.size, reverse=True
        )
        for item in pods[:_MOST_PODS_MOVED]:
            if not (move := self._cheapest_move(others, item, budget)) or (move[0] > 0 and not upsize):
                continue
            step, target, grown = move
            if (extra := extra + step) >= least:
                break
            budget = budget.after(offers[others[target].offer], -1).after(offers[grown.offer])
            others[target] = grown
            left[item] -= 1
            contents = tuple((kept, n) for kept, n in left.items() if n)
            if not contents:
                self._budget = budget
                return others
            load = Load.of(contents)
            if (offer := self._chooser.cheapest(load, budget)) is not None and extra + self._chooser.costs[
                offer
            ] < least:
                least = extra + self._chooser.costs[offer] - _CHEAPER
                nodes = others | {source: _Bought(offer, contents, load)}
                self._budget = budget.after(offers[offer])
        return nodes

    def _cheapest_move(
        self, nodes: dict[int, _Bought], item: Item, budget: Budget
    ) -> tuple[float, int, _Bought] | None:
        best = None
        for number, node in nodes.items():
            if node.load.offers & item.offers and node.load.admits(item, 1):
                load = Load.of(((node.load.as_item(), 1), (item, 1)))
                offer = self._chooser.cheapest(
                    load, budget.after(self._chooser.offer_table.offers[node.offer], -1)
                )
                if offer is not None:
                    step = float(self._chooser.costs[offer]) - self._cost(node)
                    if not best or step < best[0]:
                        best = step, number, _Bought(offer, _with(node.contents, item), load)
                    if step <= 0:
                        break
        return best

    def _cost(self, node: _Bought) -> float:
        return float(self._chooser.costs[node.offer])


def _with(contents: tuple[tuple[Item, int], ...], item: Item) -> tuple[tuple[Item, int], ...]:
    copies = dict(contents)
    copies[item] = copies.get(item, 0) + 1
    return tuple(copies.items())
