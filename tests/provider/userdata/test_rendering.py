from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.taints import Taint
from tenon.provider.userdata import check_user_data, registration_warnings
from tests.provider.userdata.node import LABELS, TAINTS, multipart, user_data
from tests.support.manifests import make_class, make_pool

MERGING = ["al2023", "al2", "bottlerocket", "windows2022"]
CONFIG = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"


def test_custom_data_is_passed_as_it_is():
    assert user_data("custom", userData=" é\r\n", raid0=True) == " é\r\n"
    assert user_data("custom") == ""


@pytest.mark.parametrize("family", MERGING)
def test_the_order_of_labels_and_taints_changes_nothing(family):
    assert user_data(family) == user_data(family, labels=dict(reversed(LABELS.items())), taints=TAINTS[::-1])


@pytest.mark.parametrize("family", MERGING)
def test_labels_that_would_stop_the_kubelet_are_left_out(family):
    refused = dict.fromkeys(("node-role.kubernetes.io/web", "a.k8s.io/b", labels.ZONE, labels.OS), "x")
    assert user_data(family, labels=LABELS | refused) == user_data(family)
    assert "node.kubernetes.io/lifecycle" in user_data(family, labels={"node.kubernetes.io/lifecycle": "x"})


@pytest.mark.parametrize(
    "given",
    [
        pytest.param({"labels": {"a": "b --v=9"}}, id="a space in a label"),
        pytest.param({"taints": (Taint("a,b"),)}, id="a comma in a taint"),
    ],
)
def test_a_label_or_taint_cannot_become_another_flag(given):
    with pytest.raises(InvalidInput, match="not a valid label or taint"):
        user_data("al2", **given)


@pytest.mark.parametrize("family", [*MERGING, "custom"])
def test_the_limit_is_16384_bytes_after_merging(family):
    def padded(length):
        return user_data(family, userData=f"secret = 'x{'x' * length}'")

    room = 16_384 - len(padded(0).encode())
    assert len(padded(room).encode()) == 16_384
    with pytest.raises(
        InvalidInput, match=r"^EC2NodeClass/default: spec\.userData: .* 16,385 bytes"
    ) as caught:
        padded(room + 1)
    assert "secret" not in str(caught.value)


def test_the_limit_counts_bytes_and_not_characters():
    with pytest.raises(InvalidInput, match="16,386 bytes"):
        check_user_data(make_class(amiFamily="Custom", userData="é" * 8193))


@pytest.mark.parametrize(
    ("family", "own", "problem"),
    [
        pytest.param("al2023", CONFIG + "spec: {secret", "cannot be read, at line", id="broken YAML"),
        pytest.param("al2023", CONFIG + "spec: [secret]", "spec must be a mapping", id="spec is a list"),
        pytest.param(
            "al2023", CONFIG + "spec: {kubelet: {flags: secret}}", "must be a list", id="flags is text"
        ),
        pytest.param(
            "al2023", CONFIG + "spec: {kubelet: {flags: [[secret]]}}", "must be text", id="nested flags"
        ),
        pytest.param("al2023", f"{CONFIG}---\n{CONFIG}", "exactly one NodeConfig", id="two documents"),
        pytest.param("al2023", "kind: NodeConfig", "needs apiVersion", id="no apiVersion"),
        pytest.param(
            "al2023", multipart(("a/b", "secret")).replace('"EDGE"', "X"), "MIME", id="wrong boundary"
        ),
        pytest.param("al2023", "Content-Type: multipart/mixed\n\nsecret", "MIME", id="no boundary"),
        pytest.param(
            "al2023", "MIME-Version: 1.0\n\n#!/bin/sh\nsecret", "Content-Type", id="no content type"
        ),
        pytest.param("al2", CONFIG, "use AL2023", id="a NodeConfig on AL2"),
        pytest.param(
            "al2", "#!/bin/bash\n  sudo /etc/eks/bootstrap.sh secret", "Custom", id="joins by itself"
        ),
        pytest.param(
            "bottlerocket", "\n#!/bin/bash\nsecret x", "TOML at line 3", id="a script on Bottlerocket"
        ),
        pytest.param("bottlerocket", "[secret]\n[secret]", "TOML at line 2", id="a repeated table"),
        pytest.param("bottlerocket", "settings = 'secret'", "must be a TOML table", id="settings is text"),
        pytest.param(
            "bottlerocket", "settings.kubernetes.node-labels.a.b = 'secret'", "quotes", id="dotted label"
        ),
        pytest.param("bottlerocket", "a" + ".a" * 900 + " = 1", "too deeply", id="deep tables"),
        pytest.param("bottlerocket", "a = " + "[" * 3000, "not valid TOML", id="deep arrays"),
        pytest.param("windows2022", "secret</powershell>", "bare PowerShell", id="closes the block"),
        pytest.param("windows2022", "<script>secret</script>", "bare PowerShell", id="a batch script"),
        pytest.param("al2023", "#" + "secret" * 3000, "16 KB", id="too large for any cluster"),
    ],
)
def test_data_that_cannot_be_merged_is_refused_and_never_quoted(family, own, problem):
    with pytest.raises(InvalidInput, match=rf"^EC2NodeClass/web: spec\.userData: .*{problem}") as caught:
        check_user_data(make_class("web", alias=f"{family}@latest", userData=own))
    assert "secret" not in str(caught.value)


PIECES = [
    *multipart(("application/node.eks.aws", CONFIG), ("message/rfc822", "a")).splitlines(keepends=True),
    *(
        "Content-Transfer-Encoding: base64\n",
        "Merge-Type: é\n",
        "Content-Type: é/é\n",
        "spec: ",
        "{kubelet: ",
    ),
    *("[settings.kubernetes]\n", "node-labels = ", "<powershell>", "1", "}", "é", "\r", "\n", " "),
]


@settings(max_examples=200)
@given(st.sampled_from(MERGING), st.lists(st.sampled_from(PIECES), max_size=12), st.integers(0, 12))
def test_any_user_data_renders_or_is_refused(family, pieces, kept):
    with suppress(InvalidInput):
        assert "Q0E=" in user_data(family, userData="".join([*PIECES[:kept], *pieces]))


BOTTLEROCKET = {"alias": "bottlerocket@latest"}
CUSTOM = {"amiFamily": "Custom"}
TAINTED = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("pool", "spec", "own", "warning"),
    [
        pytest.param(TAINTED, {}, "#!/bin/bash", None, id="nothing amiss"),
        pytest.param(
            {}, {}, CONFIG + "spec: {kubelet: {config: {maxPods: 9}}}", "pod limit", id="own pod limit"
        ),
        pytest.param(
            {}, {}, CONFIG + "spec: {kubelet: {flags: [--kube-reserved=cpu=1]}}", None, id="reserve"
        ),
        pytest.param(
            {}, CUSTOM, "join --kubelet-extra-args --kube-reserved=$KEPT", "kubeReserved", id="unread reserve"
        ),
        pytest.param(
            {}, BOTTLEROCKET, "settings.kubernetes.node-taints.a = [':NoExecute']", "taints", id="own taints"
        ),
        pytest.param({}, BOTTLEROCKET, "not TOML", None, id="an error is no warning"),
        pytest.param(
            {}, CUSTOM, "karpenter.sh/unregistered:NoExecute", "runs no pods", id="Karpenter's taint"
        ),
        pytest.param(TAINTED, CUSTOM, "join", "(gpu)", id="Custom without the pool's taint"),
        pytest.param(TAINTED, CUSTOM, "join gpu:NoSchedule", None, id="Custom with it"),
        pytest.param(
            {"labels": {"node-role.kubernetes.io/a": ""}}, {}, "", "node-role", id="a restricted label"
        ),
        pytest.param(
            {"labels": {labels.ARCH: "arm64"}}, {}, "", None, id="a label that the kubelet sets itself"
        ),
    ],
)
def test_a_setting_that_will_not_hold_earns_a_warning(pool, spec, own, warning):
    found = registration_warnings(make_pool(**pool), make_class(userData=own, **spec))
    assert [warning in text for text in found] == ([True] if warning else [])
