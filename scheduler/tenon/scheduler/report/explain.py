"""Says why a pod has no place: for each pool, the rule that removed its last offer."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tenon.model import labels
from tenon.model.quantity import CPU, PODS, STORAGE, format_amount
from tenon.scheduler.placing.replay import spent
from tenon.scheduler.placing.state import State
from tenon.scheduler.plan import Cause
from tenon.scheduler.problem import PoolOffer
from tenon.scheduler.report.empty_pools import why_empty
from tenon.scheduler.sites.catalog import HUGE
from tenon.scheduler.sites.masks import Mask, members
from tenon.scheduler.wording import listing, rounded_down
from tenon.scheduler.world import Kind, World

# Where pools disagree, the cause is the one that is most likely to pass or to be mended.
_CAUSES = (Cause.NO_CAPACITY, Cause.LIMIT_REACHED, Cause.CONFLICT, Cause.MISCONFIGURED)


class Verdict(NamedTuple):
    reason: str
    cause: Cause


class Explainer:
    def __init__(self, world: World, state: State) -> None:
        self._world, self._catalog, self._state = world, world.catalog, state
        self._budget = spent(world, state.planned)
        self._pools = sorted(world.problem.pools, key=lambda source: (-source.pool.weight, source.pool.name))
        self._empty = {
            source.pool.name: why_empty(source, world.problem.lost_zones)
            for source in self._pools
            if source.pool.name not in self._catalog.pools
        }

    def explain(self, kind: Kind) -> Verdict:
        self._world.progress.tick()
        verdicts = [self._in_pool(kind, source) for source in self._pools]
        pools: dict[str, list[str]] = {}
        for source, verdict in zip(self._pools, verdicts, strict=True):
            pools.setdefault(verdict.reason, []).append(f"`{source.pool.name}`")
        parts = [f"pool{'s' * (len(names) > 1)} {', '.join(names)}: {why}" for why, names in pools.items()]
        on_nodes = list(self._on_nodes(kind))
        parts += (verdict.reason for verdict in on_nodes)
        # Where there are pools, a full or unsuitable node is not why the pod waits.
        causes = {verdict.cause for verdict in verdicts or on_nodes}
        if not self._pools:
            parts.insert(0, "there is no NodePool")
        return Verdict(" | ".join(parts), next((c for c in _CAUSES if c in causes), Cause.MISCONFIGURED))

    def _in_pool(self, kind: Kind, source: PoolOffer) -> Verdict:
        catalog, counts = self._catalog, self._state.counts
        if source.pool.name in self._empty:
            return Verdict(self._empty[source.pool.name], Cause.MISCONFIGURED)
        offers = catalog.pools[source.pool.name]
        for rule in kind.profile.node_rules:
            if not offers & catalog.sites.passing(rule):
                reason = rule.explain(catalog.sites, offers)
                if catalog.pools[source.pool.name] & catalog.sites.passing(rule):
                    reason += ", and its other selectors or volumes rule that out"
                if lost := [zone for zone in self._world.problem.lost_zones if zone in reason]:
                    reason += f"; {listing(lost)} is taken away"
                return Verdict(reason, Cause.MISCONFIGURED)
            offers &= catalog.sites.passing(rule)
        if not catalog.holding(kind.size, offers):
            return Verdict(self._too_large(kind, offers, source), Cause.MISCONFIGURED)
        offers = catalog.holding(kind.size, offers)
        if not catalog.min_values.allowed(offers):
            return Verdict(catalog.min_values.explain(offers), Cause.MISCONFIGURED)
        reach = catalog.serving(kind.size, self._world.allowed(kind.profile)) & self._budget.launchable
        for between in kind.profile.required:
            allowed = between.allowed(counts, reach)
            if not offers & allowed:
                has_key = offers & catalog.sites.having(between.tally.key)
                return Verdict(
                    between.explain(counts, offers), Cause.CONFLICT if has_key else Cause.MISCONFIGURED
                )
            offers &= allowed
            if between in kind.profile.pod_rules:
                reach &= allowed
        if not catalog.min_values.allowed(offers):
            return Verdict(catalog.min_values.explain(offers), Cause.CONFLICT)
        if not (available := catalog.serving(kind.size, offers & ~self._budget.used_up)):
            gone = offers & (~catalog.available | self._budget.used_up)
            types, zones = (
                listing(catalog.sites.values(key, gone)) for key in (labels.INSTANCE_TYPE, labels.ZONE)
            )
            return Verdict(f"EC2 has no capacity just now for {types} in {zones}", Cause.NO_CAPACITY)
        if not available & self._budget.launchable:
            return Verdict(self._budget.explain(available), Cause.LIMIT_REACHED)
        for tally in kind.profile.feeds:
            if tally.key in catalog.min_values.keys(available):
                reason = f"its rules hold it to one {tally.key}, where the pool's minValues asks for more"
                return Verdict(reason, Cause.MISCONFIGURED)
        return Verdict(
            "a node for it would bring a spread domain or a DaemonSet's pod that breaks its own rules or "
            "those of pods already placed",
            Cause.CONFLICT,
        )

    def _too_large(self, kind: Kind, offers: Mask, source: PoolOffer) -> str:
        catalog, options = self._catalog, self._world.problem.options
        if options.max_cpu_per_node is not None and kind.template.requests[CPU] > options.max_cpu_per_node:
            asked, cap = (
                format_amount(CPU, n) for n in (kind.template.requests[CPU], options.max_cpu_per_node)
            )
            return f"asks for {asked} cpu; the cap for one node is {cap}"
        narrowed = offers != catalog.pools[source.pool.name]
        positions = members(offers)
        if not (usable := catalog.room_table[positions, catalog.resources.index(PODS)] > 0).any():
            return "the DaemonSets alone fill every type that it could use"
        positions = positions[usable]
        # Name first a resource that is short by itself, and only then one that is short beside the others.
        short = catalog.room_table[positions].max(axis=0) < kind.size
        met: list[str] = []
        for axis in sorted(range(len(kind.size)), key=lambda axis: not short[axis]):
            name, room = catalog.resources[axis], catalog.room_table[positions, axis]
            asked = format_amount(
                name, kind.template.requests[name] if kind.size[axis] == HUGE else kind.size[axis]
            )
            if room.max() < kind.size[axis]:
                break
            if room.min() < kind.size[axis]:
                met.append(f"{asked} {name}")
            positions = positions[room >= kind.size[axis]]
        best = int(positions[room.argmax()])
        which = "that the pool allows" + " and its selectors match" * narrowed
        if met:
            which += f" with {' and '.join(met)}"
        if not room.max():
            known = {
                resource
                for position in positions.tolist()
                for resource in catalog.offers[position].type.allocatable
            }
            meant = None if name in known else labels.suggestion(name, known)
            return f"asks for {asked} {name}; no type {which} has any" + (
                f"; did you mean {meant}?" if meant else ""
            )
        after = " after DaemonSets" * bool(catalog.crews[best].requests[name])
        most = f"the largest type {which}, {catalog.offers[best].type.name},"
        if room.min() == room.max():
            most = f"every type {which}"
        text = f"asks for {asked} {name}; {most} has {rounded_down(name, catalog.rooms[best][axis])}{after}"
        if name == STORAGE and source.node_class and not source.node_class.instance_store_policy:
            text += "; raise the class's blockDeviceMappings volumeSize, or set instanceStorePolicy: RAID0"
        return text

    def _on_nodes(self, kind: Kind) -> Iterator[Verdict]:
        """Count the existing nodes by the first rule that each fails."""
        state = self._state
        nodes = self._world.sites.everything & ~self._catalog.everything
        for rule in kind.profile.node_rules:
            if failed := nodes & ~state.sites.passing(rule):
                yield _counted(failed, rule.explain(state.sites, failed), Cause.MISCONFIGURED)
                nodes ^= failed
        if failed := nodes & ~state.roomy(kind.size):
            yield _counted(failed, f"too little {self._lacking(kind, failed)}", Cause.MISCONFIGURED)
            nodes ^= failed
        for between in kind.profile.required:
            if failed := nodes & ~between.allowed(state.counts, 0):
                yield _counted(failed, between.explain(state.counts, failed), Cause.CONFLICT)
                nodes ^= failed

    def _lacking(self, kind: Kind, nodes: Mask) -> str:
        names = Counter[str]()
        for axis, name in enumerate(self._catalog.resources):
            alone = tuple(amount * (index == axis) for index, amount in enumerate(kind.size))
            names["room for pods" if name == PODS else name] = (nodes & ~self._state.roomy(alone)).bit_count()
        return " or ".join(name for name, count in names.most_common() if count)


def _counted(nodes: Mask, reason: str, cause: Cause) -> Verdict:
    count = nodes.bit_count()
    return Verdict(f"{count} existing node{'s' * (count > 1)}: {reason}", cause)
