"""Asks the API server what the caller may do."""

from typing import NamedTuple

from tenon.kube.client import KubeClient


class Need(NamedTuple):
    purpose: str
    verbs: tuple[str, ...]
    # As kubectl spells it: RESOURCE[.GROUP][/SUBRESOURCE].
    resource: str
    namespace: str = ""
    name: str = ""


def lacking_verbs(kube: KubeClient, need: Need) -> list[str]:
    return [verb for verb in need.verbs if not _may(kube, verb, need)]


def _may(kube: KubeClient, verb: str, need: Need) -> bool:
    whole, _, subresource = need.resource.partition("/")
    resource, _, group = whole.partition(".")
    attributes = {
        "verb": verb,
        "group": group,
        "resource": resource,
        "subresource": subresource,
        "namespace": need.namespace,
        "name": need.name,
    }
    review = {"spec": {"resourceAttributes": attributes}}
    answer = kube.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])
