"""First-fit-decreasing: the largest pod first, onto the first node that some type could still stretch to."""

from collections.abc import Mapping
from operator import add

from tenon.scheduler.packing.chooser import OfferChooser
from tenon.scheduler.packing.load import Item, Load, Purchase


def first_fit(wanted: Mapping[Item, int], chooser: OfferChooser) -> list[Purchase] | None:
    """At the end each node becomes the cheapest type that holds it. `None` if limits get in the way."""
    offer_table, budget = chooser.offer_table, chooser.budget
    nodes: list[tuple[Load, dict[Item, int]]] = []
    for item in sorted(wanted, key=lambda item: item.size, reverse=True):
        # A node that has refused this item will refuse it again.
        index = 0
        for _ in range(wanted[item]):
            while index < len(nodes) and not (
                (load := nodes[index][0]).admits(item, 1)
                and offer_table.serving(tuple(map(add, load.used, item.size)), load.offers & item.offers)
            ):
                index += 1
            if index == len(nodes):
                nodes.append((Load(len(item.size)), {}))
            load, contents = nodes[index]
            load.add(item, 1)
            contents[item] = contents.get(item, 0) + 1
    purchases = []
    for load, contents in nodes:
        if (offer := chooser.cheapest(load, budget)) is None:
            return None
        purchases.append(Purchase(offer, tuple(contents.items())))
        budget = budget.after(offer_table.offers[offer])
    return purchases
