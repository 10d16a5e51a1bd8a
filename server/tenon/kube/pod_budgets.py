"""The cluster's PodDisruptionBudgets, as the cache keeps them."""

from tenon.kube.client import Object
from tenon.kube.resources import Resource
from tenon.model.disruption.holds import PodBudget
from tenon.model.requirements import Operator, Requirement


def _pod_budget(raw: Object) -> PodBudget:
    metadata, written = raw["metadata"], raw.get("spec", {}).get("selector")
    selector = None
    if written is not None:
        selector = (
            *(Requirement.one_of(*label) for label in written.get("matchLabels", {}).items()),
            *(
                Requirement(term["key"], Operator(term["operator"]), tuple(term.get("values", ())))
                for term in written.get("matchExpressions", ())
            ),
        )
    allowed = raw.get("status", {}).get("disruptionsAllowed", 0)
    return PodBudget(metadata["namespace"], metadata["name"], selector, allowed)


POD_BUDGET_RESOURCE = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget", _pod_budget)
