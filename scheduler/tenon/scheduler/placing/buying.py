"""Gets nodes for a round's bundles from the packer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tenon.scheduler.compiled import CompiledProblem
from tenon.scheduler.constraints.limits import Budget
from tenon.scheduler.packing.few import MOST_ITEMS, pack_few
from tenon.scheduler.packing.load import Item, Purchase
from tenon.scheduler.packing.overflow import FEW_TIERS, Overflow
from tenon.scheduler.packing.pack import Packer
from tenon.scheduler.placing.routing import Assignment, Bundle
from tenon.scheduler.placing.substitutes import Substitutes
from tenon.scheduler.targets.masks import EVERYWHERE, Mask
from tenon.scheduler.targets.nodes import SimulatedNode
from tenon.scheduler.targets.tenants import value_selected


class Buyer:
    def __init__(self, compiled: CompiledProblem, substitutes: Substitutes, packer: Packer) -> None:
        self._compiled, self._offer_table = compiled, compiled.offer_table
        self._substitutes, self._packer = substitutes, packer
        self._budget = compiled.budget
        # Many tenants have equal pods.
        self._packed: dict[tuple[Item, ...], list[Purchase]] = {}
        self._spend_by_zone: dict[str, float] = defaultdict(float)

    def nodes_for(
        self, bundles: list[Bundle], assignments: Sequence[Assignment], budget: Budget
    ) -> dict[Bundle, SimulatedNode]:
        offer_table, nodes = self._offer_table, dict[Bundle, SimulatedNode]()
        self._budget = budget
        overflows = sum(not tier & ~budget.limited for tier in offer_table.tiers) > FEW_TIERS
        for tenant, own in self._by_tenant(bundles, assignments).items():
            queue = {bundle: bundle.item for bundle in own}
            bought = (
                self._overflowing(queue, assignments)
                if overflows and not tenant
                else self._bought(queue, tenant)
            )
            for purchase, packed in bought:
                node = self._compiled.launch(self._in_emptiest_zone(purchase))
                node.tenant = (offer_table.tenants.key, tenant) if tenant else None
                nodes |= dict.fromkeys(packed, node)
        return nodes

    def _by_tenant(self, bundles: list[Bundle], assignments: Sequence[Assignment]) -> dict[str, list[Bundle]]:
        key, values = self._offer_table.tenants
        if not values:
            return {"": bundles}
        shared, found = set(values), defaultdict(list)
        for pod_class, place, _ in assignments:
            if isinstance(place, Bundle):
                value = value_selected(pod_class.template.rules, key)
                found[value if value and value in shared else ""].append(place)
        return found

    def _bought(self, queue: dict[Bundle, Item], tenant: str = "") -> Iterator[tuple[Purchase, list[Bundle]]]:
        offer_table, items = self._offer_table, tuple(queue.values())
        by_item = defaultdict(list)
        for bundle in reversed(queue):
            by_item[queue[bundle]].append(bundle)
        purchases = self._packed.get(items) if tenant else None
        if purchases is None and tenant and len(items) <= MOST_ITEMS:
            purchases = pack_few(items, offer_table, self._budget)
        if purchases is None:
            purchases = self._packer(items, offer_table, self._budget, self._compiled.progress.tick)
        if tenant and not self._budget.limited:
            self._packed[items] = purchases
        for purchase in purchases:
            self._budget = self._budget.after(offer_table.offers[purchase.offer])
            yield purchase, [by_item[item].pop() for item, copies in purchase.contents for _ in range(copies)]

    def _overflowing(
        self, queue: dict[Bundle, Item], assignments: Sequence[Assignment]
    ) -> Iterator[tuple[Purchase, list[Bundle]]]:
        offer_table = self._offer_table
        suitable = dict.fromkeys(queue, EVERYWHERE)
        for _, place, mask in assignments:
            if isinstance(place, Bundle) and place in suitable:
                suitable[place] = mask if suitable[place] == EVERYWHERE else suitable[place] & mask
        masks: dict[tuple[int, int], Mask] = {}
        widened: dict[tuple[int, int], Item] = {}
        for bundle, item in queue.items():
            if (key := (id(item), id(suitable[bundle]))) not in widened:
                if (pair := (item.offers, suitable[bundle])) not in masks:
                    masks[pair] = self._substitutes.in_any_pool(item.offers) & suitable[bundle]
                widened[key] = item._replace(offers=masks[pair])
            queue[bundle] = widened[key]
        overflow = Overflow(queue, offer_table, self._budget)
        overflow.run(self._compiled.progress.tick)
        self._budget = overflow.budget
        yield from overflow.bought
        narrowed = {}
        for item in {id(item): item for item in overflow.waiting.values()}.values():
            if usable := offer_table.serving(item.size, item.offers) & self._budget.launchable:
                pools = offer_table.whole_pools(usable & offer_table.heaviest_tier(usable))
                narrowed[id(item)] = item._replace(offers=item.offers & pools & offer_table.available)
        if rest := {
            b: narrowed[id(item)]
            for b, item in queue.items()
            if b in overflow.waiting and id(item) in narrowed
        }:
            yield from self._bought(rest)

    def _in_emptiest_zone(self, purchase: Purchase) -> int:
        """Where neither price nor any rule chooses a zone, do not put every node in the first."""
        offers, twins = self._offer_table.offers, self._substitutes.in_other_zones(purchase.offer)
        if len(twins) > 1:
            twins = [twin for twin in twins if all(item.offers >> twin & 1 for item, _ in purchase.contents)]
        chosen = min(twins, key=lambda twin: self._spend_by_zone[offers[twin].offering.zone])
        self._spend_by_zone[offers[chosen].offering.zone] += offers[chosen].price
        return chosen
