"""`nodeSelector` and node affinity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tenon.model import labels
from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, Requirement
from tenon.scheduler.problem import NodeTerm
from tenon.scheduler.sites.index import LOCAL_KEYS, NAME, Sites
from tenon.scheduler.sites.masks import Mask, lowest, union
from tenon.scheduler.sites.offers import COPIED, Offer
from tenon.scheduler.wording import listing

_ZONE_KEYS = (labels.ZONE, labels.ZONE_ID)


@dataclass(frozen=True, slots=True)
class NodeAffinity:
    selector: Labels
    terms: tuple[NodeTerm, ...]

    def allowed(self, sites: Sites) -> Mask:
        mask = meeting_all(sites, self._selected())
        return mask & meeting_any(sites, self.terms) if self.terms else mask

    def explain(self, sites: Sites, among: Mask) -> str:
        if not (selected := among & meeting_all(sites, self._selected())):
            return f"selects {first_unmet(sites, self._selected(), among)}"
        beside = ", beside its nodeSelector," * (selected != among)
        return f"needs{beside} " + ", or ".join(unmet_terms(sites, self.terms, selected))

    def _selected(self) -> list[Requirement]:
        return [Requirement.one_of(key, value) for key, value in sorted(self.selector.items())]


def meeting_all(sites: Sites, requirements: Iterable[Requirement]) -> Mask:
    mask = sites.everything
    for requirement in requirements:
        mask &= sites.meeting(requirement)
    return mask


def meeting_any(sites: Sites, terms: Iterable[NodeTerm]) -> Mask:
    return union(meeting_all(sites, found) for term in terms if (found := _requirements(term)))


def unmet_terms(sites: Sites, terms: tuple[NodeTerm, ...], among: Mask) -> Iterator[str]:
    for term in terms[:3] or (NodeTerm(),):
        yield first_unmet(sites, _requirements(term), among)


def first_unmet(sites: Sites, requirements: Iterable[Requirement], among: Mask) -> str:
    """Name the requirement that removes the last of `among`, and what could be had instead."""
    beside = ""
    for requirement in requirements:
        if not among & sites.meeting(requirement):
            shown = replace(requirement, key="metadata.name") if requirement.key == NAME else requirement
            return f"{shown} ({beside}{_instead(sites, requirement, among)})"
        if among & ~sites.meeting(requirement):
            beside = f"beside {requirement}, "
        among &= sites.meeting(requirement)
    return "a node selector term that is empty, and so matches no node"


def _requirements(term: NodeTerm) -> list[Requirement]:
    return [*term.labels, *(replace(requirement, key=NAME) for requirement in term.fields)]


def _instead(sites: Sites, unmet: Requirement, among: Mask) -> str:
    if unmet.key in LOCAL_KEYS:
        is_new = isinstance(sites.all[lowest(among)], Offer)
        return "a new node gets a name of its own" if is_new else "another node"
    if not (values := sites.values(unmet.key, among)):
        return missing_label(sites, unmet.key, among)
    text = f"on offer: {listing(values)}"
    if unmet.operator is Operator.IN:
        # A zone that differs from a known one in its last letter alone is another zone, not a slip.
        zones = {value[:-1] for value in values} if COPIED.get(unmet.key, unmet.key) in _ZONE_KEYS else ()
        known = sites.by_value(unmet.key)
        unknown = (value for value in unmet.values[:8] if value not in known and value[:-1] not in zones)
        if meant := next(filter(None, (labels.suggestion(value, values) for value in unknown)), None):
            text += f"; did you mean {meant}?"
    return text


def missing_label(sites: Sites, key: str, among: Mask) -> str:
    site = sites.all[lowest(among)]
    known = {*labels.WELL_KNOWN, labels.HOSTNAME, *(site.place if isinstance(site, Offer) else ())}
    meant = None if key in known or sites.having(key) else labels.suggestion(key, known)
    return "no such label there" + (f"; did you mean {meant}?" if meant else "")
