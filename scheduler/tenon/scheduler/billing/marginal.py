"""Plans for pending pods that use the commitments' room, and what such a plan adds to the bill."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from math import fsum

from tenon.model import labels
from tenon.model.commitments.coverage import Room, cover, greatest_discount
from tenon.model.commitments.kinds import Commitments, Usage, usage_of, usage_of_offering
from tenon.model.instance_types import InstanceType, Offering
from tenon.scheduler.billing.nodes import PriceList
from tenon.scheduler.billing.reservations import with_unused_noted
from tenon.scheduler.one_zone import solve_within_zones
from tenon.scheduler.plan import Alternative, Plan, PlannedNode
from tenon.scheduler.problem import Problem

# A covered offering is planned at this share of its price: below any spot price, yet not so free that a
# larger node than is needed would do as well.
_TOKEN_SHARE = 0.05

_Report = Callable[[int, int], None] | None


def solve_at_the_margin(problem: Problem, progress: _Report = None) -> Plan:
    """As `solve`, but each node's price is what it adds to the true bill, after the nodes before it."""
    if not (commitments := next((own.commitments for own in problem.pools), ())):
        return with_unused_noted(solve_within_zones(problem, progress), problem.pools)
    catalog = [kind for own in problem.pools for kind in own.instance_types]
    margin = Margin(problem, PriceList(problem.pools, catalog, commitments, problem.nodes))
    return with_unused_noted(margin.repriced(margin.solve(problem, progress)), problem.pools)


def usage_of_planned(node: PlannedNode) -> Usage | None:
    return usage_of(node.instance_type, node.zone, node.capacity_type, node.price_per_hour, node.labels)


class Margin:
    """The commitments, as the problem's existing nodes leave them."""

    def __init__(self, problem: Problem, prices: PriceList) -> None:
        self._commitments: Commitments = prices.commitments
        self._pools = problem.pools if self._commitments else ()
        self._used = Counter(filter(None, (prices.priced(node).usage for node in problem.nodes)))
        # By pool, type and zone.
        self._usages = {
            (own.pool.name, kind.name, offering.zone): usage
            for own in self._pools
            for kind in own.instance_types
            for offering in kind.offerings
            if (usage := usage_of_offering(kind, offering))
        }

    def solve(self, problem: Problem, progress: _Report = None) -> Plan:
        """The plan that adds least to the true bill. Its prices are the usual ones.

        The solver knows nothing of room that several types share. So one plan shows which covered nodes the
        pods want, the room is dealt out to those, and a last plan may have only so many.
        """
        plain, room = solve_within_zones(problem, progress), self._room(Counter())
        covered = dict.fromkeys(usage for usage in self._usages.values() if room.instances(usage) >= 1)
        if not (plain.nodes and covered):
            return plain
        plans = [plain, wanted := self._solved_with(problem, covered, progress)]
        usages = [usage for usage in map(usage_of_planned, wanted.nodes) if usage and usage in covered]
        if (dealt := self._dealt(usages, covered)) != Counter(usages):
            plans.append(self._solved_with(problem, dealt, progress))
        best = min(plans, key=lambda plan: (len(plan.unschedulable), round(self._cost(plan), 9)))
        is_alike = {pod for pod, _ in best.placements} >= {pod for pod, _ in plain.placements}
        return replace(best, lower_bound=plain.lower_bound if is_alike else 0)

    def added(self, nodes: Iterable[PlannedNode]) -> Iterator[float]:
        """What each node adds to the bill, after those before it."""
        used = self._used.copy()
        bill = cover(self._commitments, used).per_hour
        for node in nodes:
            if self._commitments and (usage := usage_of_planned(node)):
                used[usage] += 1
                before, bill = bill, cover(self._commitments, used).per_hour
                yield round(bill - before, 9)
            else:
                yield node.price_per_hour

    def repriced(self, plan: Plan) -> Plan:
        prices = self.added(plan.nodes)
        nodes = tuple(replace(node, price_per_hour=next(prices)) for node in plan.nodes)
        listed = fsum(usage.price_per_hour * count for usage, count in self._used.items())
        had = listed - cover(self._commitments, self._used).per_hour
        further = greatest_discount(self._commitments, {*self._usages.values(), *self._used}) - had
        priced = replace(plan, nodes=nodes, lower_bound=max(0, plan.lower_bound - further))
        if (paid := plan.price_per_hour - priced.price_per_hour) < 1e-6:
            return priced
        note = f"unused commitments pay for ${paid:.4f} an hour of the new nodes, which the prices leave out"
        return replace(priced, warnings=(*plan.warnings, note))

    def _cost(self, plan: Plan) -> float:
        return fsum((*self.added(plan.nodes), *(node.volume_price_per_hour for node in plan.nodes)))

    def _room(self, more: Counter[Usage]) -> Room:
        return cover(self._commitments, self._used + more).room

    def _dealt(self, wanted: list[Usage], covered: Iterable[Usage]) -> Counter[Usage]:
        """The dearest first. Where a wanted node does not fit the room, a cheaper one in its zone may."""
        dealt = Counter[Usage]()
        room, by_price = self._room(dealt), sorted(covered, key=lambda usage: -usage.price_per_hour)
        for usage in sorted(wanted, key=lambda usage: -usage.price_per_hour):
            family = usage.instance_type.partition(".")[0] + "."
            alike = (own for own in by_price if own.instance_type.startswith(family))
            smaller = (own for own in alike if own.price_per_hour <= usage.price_per_hour)
            choices = (usage, *sorted(smaller, key=lambda own: own.zone != usage.zone))
            if found := next((own for own in choices if room.instances(own) >= 1), None):
                dealt[found] += 1
                if not (room := self._room(dealt)):
                    break
        return dealt

    def _solved_with(self, problem: Problem, counts: Mapping[Usage, int | None], progress: _Report) -> Plan:
        """With so many of each usage at a token price. None is for any number."""

        def offerings(kind: InstanceType) -> Iterator[Offering]:
            for own in kind.offerings:
                if own.available and (usage := usage_of_offering(kind, own)) and usage in counts:
                    yield replace(own, price_per_hour=own.price_per_hour * _TOKEN_SHARE, count=counts[usage])
                    if counts[usage] is None:
                        continue
                yield own

        catalogs = {id(own.instance_types): own.instance_types for own in problem.pools}
        for key, kinds in catalogs.items():
            catalogs[key] = tuple(kind.with_offerings(tuple(offerings(kind))) for kind in kinds)
        pools = tuple(replace(own, instance_types=catalogs[id(own.instance_types)]) for own in problem.pools)
        plan = solve_within_zones(replace(problem, pools=pools), progress)
        return replace(plan, nodes=tuple(map(self._at_usual_prices, plan.nodes)))

    def _at_usual_prices(self, node: PlannedNode) -> PlannedNode:
        def usual(name: str, price: float) -> float:
            usage = self._usages.get((node.node_pool, name, node.zone))
            return usage.price_per_hour if usage and node.capacity_type == labels.ON_DEMAND else price

        others = (Alternative(name, usual(name, price)) for name, price in node.alternatives)
        return replace(
            node,
            price_per_hour=usual(node.instance_type, node.price_per_hour),
            alternatives=tuple(sorted(others, key=lambda other: other.price_per_hour)),
        )
