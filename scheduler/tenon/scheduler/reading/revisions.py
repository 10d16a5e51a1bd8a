"""Whether two pod templates are one revision, although the API server has filled in one of them."""

from contextlib import suppress
from hashlib import sha256
from typing import Any

import orjson

from tenon.model.documents.scalars import LeadingZero, as_text
from tenon.model.errors import InvalidInput
from tenon.model.quantity import parse_milli
from tenon.scheduler.reading.objects import Object

TEMPLATE_HASH = "pod-template-hash"

# By field name, the values that mean the same as leaving the field out.
_DEFAULTS = {
    "restartPolicy": "Always",
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": "30",
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "protocol": "TCP",
    "scheme": "HTTP",
    "path": "/",
    "timeoutSeconds": "1",
    "periodSeconds": "10",
    "successThreshold": "1",
    "failureThreshold": "3",
    "defaultMode": "420",
    "expirationSeconds": "3600",
    "apiVersion": "v1",
    "volumeMode": "Filesystem",
    **dict.fromkeys(("divisor", "initialDelaySeconds", "hostPort"), "0"),
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty"), "false"),
}
# `kubectl apply` keeps the mark that `kubectl rollout restart` left.
_IGNORED = {TEMPLATE_HASH, "creationTimestamp", "kubectl.kubernetes.io/restartedAt"}
_QUANTITIES = {"requests", "limits", "overhead", "sizeLimit", "divisor"}
_FREE_FORM = {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes"}


def revision_of(workload: Object) -> str:
    """A hash of what the pod template means. It is not the one that Kubernetes would compute."""
    meaning = _plain(workload.spec.child("template").data)
    return sha256(orjson.dumps(meaning, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]


def _plain(value: Any, parent: str = "", is_quantity: bool = False) -> Any:
    if isinstance(value, list):
        return [_plain(item, parent) for item in value]
    if not isinstance(value, dict):
        return _scalar(value, parent, is_quantity)
    members = {
        key: _plain(value[key], key, is_quantity or key in _QUANTITIES)
        for key in value
        if key not in _IGNORED
    }
    if parent in _FREE_FORM:
        return members
    if "serviceAccount" in members:
        members["serviceAccountName"] = members.get("serviceAccountName") or members["serviceAccount"]
        del members["serviceAccount"]
    defaults = _DEFAULTS
    if image := members.get("image") or members.get("reference"):
        policy = _pull_policy(str(image))
        # On a container, `restartPolicy: Always` makes a sidecar.
        defaults = _DEFAULTS | {"imagePullPolicy": policy, "pullPolicy": policy, "restartPolicy": ""}
    return {key: member for key, member in members.items() if member and member != defaults.get(key)}


def _scalar(value: object, key: str, is_quantity: bool) -> str:
    with suppress(InvalidInput, ValueError):
        if is_quantity:
            return str(parse_milli(value))
        if isinstance(value, LeadingZero) and key in ("defaultMode", "mode"):
            return str(int(value, 8))
    return "" if value is None else as_text(value)


def _pull_policy(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
