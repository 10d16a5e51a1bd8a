"""The API server's audit log, which shows both a permission that is missing and one that nothing uses."""

import json

from tests.support.metrics import logged
from tests.support.programs import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"


def audit_flags(folder):
    """For kube-apiserver."""
    policy = folder / "policy.json"
    rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    return [f"--audit-policy-file={policy}", "--audit-log-path=audit"]


def requests_of(release):
    """(verb, resource) pairs: those that were made, and those of them that were denied."""
    made, denied = set(), set()
    for event in logged((release.cluster.home / "audit").read_text()):
        if event["user"]["username"] == release.user and (about := event.get("objectRef")):
            request = event["verb"], "/".join(filter(None, [about["resource"], about.get("subresource")]))
            if request[1] != "selfsubjectaccessreviews":  # Everyone may ask what they may do.
                made.add(request)
            if event.get("responseStatus", {}).get("code") == 403:
                denied.add(request)
    return made, denied


def granted(release, *, with_core=False):
    """Tenon's own (verb, resource) pairs, and if asked those of the core beside it."""
    roles = [
        role
        for kind in ("roles", "clusterroles")
        for role in release.cluster.must("GET", f"{RBAC}/{kind}")["items"]
    ]
    return {
        (verb, resource)
        for role in roles
        if role["metadata"].get("annotations", {}).get("meta.helm.sh/release-namespace") == release.namespace
        and (with_core or not role["metadata"]["name"].endswith(("autoscaler", "core")))
        for rule in role["rules"]
        for verb in rule["verbs"]
        for resource in rule["resources"]
    }


def assert_rights_are_exact(release):
    """Waits, since some are used in the background."""
    rights = granted(release)
    try:
        eventually(lambda: (seen := requests_of(release))[1] or rights <= seen[0], "each right to be used")
    finally:
        made, denied = requests_of(release)
        assert (rights - made, made - rights, denied) == (set(), set(), set())
