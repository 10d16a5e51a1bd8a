"""Label selectors and node selector terms."""

from tenon.model.errors import InvalidInput
from tenon.model.frozen import Labels
from tenon.model.requirements import Operator, Requirement
from tenon.scheduler.problem import NodeTerm, Selector
from tenon.scheduler.reading.fields import Fields

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_OPERATORS = (*_SET_OPERATORS, "Gt", "Lt")
_SELECTOR = frozenset({"matchLabels", "matchExpressions"})
_NODE_TERM = frozenset({"matchExpressions", "matchFields"})


def read_selector(parent: Fields, key: str) -> Selector | None:
    if not parent.has(key):
        return None
    selector = parent.child(key)
    _only(selector, _SELECTOR)
    found = [Requirement.one_of(*pair) for pair in selector.labels("matchLabels").items()]
    found += (
        _requirement(expression, _SET_OPERATORS) for expression in selector.children("matchExpressions")
    )
    return tuple(sorted(set(found)))


def read_pod_selector(term: Fields, own: Labels) -> Selector | None:
    """The term's selector, narrowed by its label keys. A key that the pod lacks is passed over."""
    selector = read_selector(term, "labelSelector")
    if selector is None:
        return None
    added = (
        Requirement(key, operator, (own[key],))
        for field, operator in (("matchLabelKeys", Operator.IN), ("mismatchLabelKeys", Operator.NOT_IN))
        for key in term.texts(field)
        if key in own
    )
    return tuple(sorted({*selector, *added}))


def read_node_term(term: Fields, weight: int = 0) -> NodeTerm:
    _only(term, _NODE_TERM)
    for expression in term.children("matchFields"):
        expression.choice("key", ("metadata.name",))
    return NodeTerm(
        tuple(_requirement(expression, _NODE_OPERATORS) for expression in term.children("matchExpressions")),
        tuple(_requirement(expression, ("In", "NotIn")) for expression in term.children("matchFields")),
        weight,
    )


def read_node_selector(parent: Fields, key: str) -> tuple[NodeTerm, ...]:
    if not parent.has(key):
        return ()
    selector = parent.child(key)
    terms = tuple(map(read_node_term, selector.children("nodeSelectorTerms")))
    if not terms:
        raise selector.error("needs at least one term", "nodeSelectorTerms")
    return terms


def _only(fields: Fields, known: frozenset[str]) -> None:
    # Labels written straight into a selector would otherwise leave it empty, to match all or nothing.
    for key in fields.data:
        if key not in known:
            raise fields.error(f"unknown field; expected {' or '.join(sorted(known))}", key)


def _requirement(fields: Fields, operators: tuple[str, ...]) -> Requirement:
    key, operator = fields.required_text("key"), fields.choice("operator", operators)
    values = fields.texts("values")
    try:
        return Requirement.parse(key, operator, values)
    except InvalidInput as error:
        raise fields.error(error.problem, error.field) from None
