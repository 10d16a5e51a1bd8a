"""First-fit-decreasing: the largest pod first, onto the first node that some type could still stretch to."""

from collections.abc import Mapping
from operator import add

from tenon.scheduler.packing.load import Load, Purchase, Shape
from tenon.scheduler.packing.shop import Shop


def first_fit(wanted: Mapping[Shape, int], shop: Shop) -> list[Purchase] | None:
    """At the end each node becomes the cheapest type that holds it. `None` if limits get in the way."""
    catalog, budget = shop.catalog, shop.budget
    nodes: list[tuple[Load, dict[Shape, int]]] = []
    for shape in sorted(wanted, key=lambda shape: shape.size, reverse=True):
        # A node that has refused this shape will refuse it again.
        index = 0
        for _ in range(wanted[shape]):
            while index < len(nodes) and not (
                (load := nodes[index][0]).admits(shape, 1)
                and catalog.serving(tuple(map(add, load.used, shape.size)), load.offers & shape.offers)
            ):
                index += 1
            if index == len(nodes):
                nodes.append((Load(len(shape.size)), {}))
            load, contents = nodes[index]
            load.add(shape, 1)
            contents[shape] = contents.get(shape, 0) + 1
    purchases = []
    for load, contents in nodes:
        if (offer := shop.cheapest(load, budget)) is None:
            return None
        purchases.append(Purchase(offer, tuple(contents.items())))
        budget = budget.after(catalog.offers[offer])
    return purchases
