"""`nodeSelector` and node affinity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, Requirement
from tenon.scheduler.problem import NodeTerm
from tenon.scheduler.targets.index import LOCAL_KEYS, NAME, TargetIndex
from tenon.scheduler.targets.masks import Mask, lowest, union
from tenon.scheduler.targets.offers import COPIED, Offer
from tenon.scheduler.wording import listing

_ZONE_KEYS = (labels.ZONE, labels.ZONE_ID)


@dataclass(frozen=True, slots=True)
class NodeAffinity:
    selector: Labels
    terms: tuple[NodeTerm, ...]

    def allowed(self, targets: TargetIndex) -> Mask:
        mask = meeting_all(targets, self._selected())
        return mask & meeting_any(targets, self.terms) if self.terms else mask

    def explain(self, targets: TargetIndex, among: Mask) -> str:
        if not (selected := among & meeting_all(targets, self._selected())):
            return f"selects {first_unmet(targets, self._selected(), among)}"
        beside = ", beside its nodeSelector," * (selected != among)
        return f"needs{beside} " + ", or ".join(unmet_terms(targets, self.terms, selected))

    def _selected(self) -> list[Requirement]:
        return [Requirement.one_of(key, value) for key, value in sorted(self.selector.items())]


def meeting_all(targets: TargetIndex, requirements: Iterable[Requirement]) -> Mask:
    mask = targets.everything
    for requirement in requirements:
        mask &= targets.meeting(requirement)
    return mask


def meeting_any(targets: TargetIndex, terms: Iterable[NodeTerm]) -> Mask:
    return union(meeting_all(targets, found) for term in terms if (found := _requirements(term)))


def unmet_terms(targets: TargetIndex, terms: tuple[NodeTerm, ...], among: Mask) -> Iterator[str]:
    for term in terms[:3] or (NodeTerm(),):
        yield first_unmet(targets, _requirements(term), among)


def first_unmet(targets: TargetIndex, requirements: Iterable[Requirement], among: Mask) -> str:
    """Name the requirement that removes the last of `among`, and what could be had instead."""
    beside = ""
    for requirement in requirements:
        if not among & targets.meeting(requirement):
            shown = replace(requirement, key="metadata.name") if requirement.key == NAME else requirement
            return f"{shown} ({beside}{_instead(targets, requirement, among)})"
        if among & ~targets.meeting(requirement):
            beside = f"beside {requirement}, "
        among &= targets.meeting(requirement)
    return "a node selector term that is empty, and so matches no node"


def _requirements(term: NodeTerm) -> list[Requirement]:
    return [*term.labels, *(replace(requirement, key=NAME) for requirement in term.fields)]


def _instead(targets: TargetIndex, unmet: Requirement, among: Mask) -> str:
    if unmet.key in LOCAL_KEYS:
        is_new = isinstance(targets.all[lowest(among)], Offer)
        return "a new node gets a name of its own" if is_new else "another node"
    if not (values := targets.values(unmet.key, among)):
        return missing_label(targets, unmet.key, among)
    text = f"on offer: {listing(values)}"
    if unmet.operator is Operator.IN:
        # A zone that differs from a known one in its last letter alone is another zone, not a slip.
        zones = {value[:-1] for value in values} if COPIED.get(unmet.key, unmet.key) in _ZONE_KEYS else ()
        known = targets.by_value(unmet.key)
        unknown = (value for value in unmet.values[:8] if value not in known and value[:-1] not in zones)
        if meant := next(filter(None, (labels.suggestion(value, values) for value in unknown)), None):
            text += f"; did you mean {meant}?"
    return text


def missing_label(targets: TargetIndex, key: str, among: Mask) -> str:
    target = targets.all[lowest(among)]
    known = {*labels.WELL_KNOWN, labels.HOSTNAME, *(target.place if isinstance(target, Offer) else ())}
    meant = None if key in known or targets.having(key) else labels.suggestion(key, known)
    return "no such label there" + (f"; did you mean {meant}?" if meant else "")
