"""What raises or caps the number of pods: autoscalers, buffers and quotas."""

import pytest

from tenon.model.errors import InvalidInput
from tests.scheduler.reading.objects import container, node, obj, pod, pod_spec, problem, scenario, workload

TARGET = {"kind": "Deployment", "name": "web"}
HPA = obj(
    "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": TARGET, "minReplicas": 3, "maxReplicas": 8}
)
SHAPE = obj("PodTemplate", "shape", template={"spec": pod_spec()})


def keda(annotations=None, **spec):
    spec = {"scaleTargetRef": {"name": "web"}, **spec}
    return obj("ScaledObject", "web", {"annotations": annotations}, spec=spec)


@pytest.mark.parametrize(
    ("objects", "question", "count"),
    [
        pytest.param([workload(), HPA], {}, 3, id="left out"),
        pytest.param([workload(replicas=1), HPA], {}, 3, id="below the range"),
        pytest.param([workload(replicas=5), HPA], {}, 5, id="within it"),
        pytest.param([workload(replicas=20), HPA], {}, 8, id="above it"),
        pytest.param([workload(replicas=0), HPA], {}, 0, id="zero turns the autoscaler off"),
        pytest.param([workload(), HPA], {"live": [workload(replicas=6)]}, 6, id="the live count holds"),
        pytest.param([workload(), HPA], {"max_replicas": True}, 8, id="maximum"),
        pytest.param([workload("StatefulSet"), HPA], {}, 1, id="another kind of the same name"),
        pytest.param([workload(replicas=0), keda(minReplicaCount=20), HPA], {}, 20, id="KEDA's minimum"),
        pytest.param([workload(), keda()], {}, 0, id="KEDA scales to zero"),
        pytest.param([workload(), keda()], {"max_replicas": True}, 100, id="KEDA's default maximum"),
        pytest.param([workload(), keda({"autoscaling.keda.sh/paused-replicas": "4"})], {}, 4, id="paused"),
    ],
)
def test_autoscalers_keep_replicas_within_their_range(objects, question, count):
    assert len(problem(*objects, **question).pending) == count


def test_a_range_that_is_upside_down_is_refused():
    with pytest.raises(InvalidInput, match=r"ScaledObject/web: spec\.maxReplicaCount"):
        problem(keda(minReplicaCount=3, maxReplicaCount=2))


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        pytest.param({"podTemplateRef": {"name": "shape"}, "replicas": 3}, 3, id="replicas"),
        pytest.param({"podTemplateRef": {"name": "shape"}, "limits": {"cpu": "2200m"}}, 4, id="limits alone"),
        pytest.param({"scalableRef": TARGET, "percentage": 25}, 3, id="a percentage rounds up"),
        pytest.param({"scalableRef": TARGET, "percentage": 25, "replicas": 5}, 5, id="the larger"),
        pytest.param({"scalableRef": TARGET, "replicas": 5, "limits": {"cpu": 1}}, 2, id="capped"),
    ],
)
def test_a_capacity_buffer_adds_pods(spec, count):
    found = problem(workload(replicas=10), SHAPE, obj("CapacityBuffer", "spare", spec=spec))
    assert sum(name.startswith("default/spare-") for name, _ in found.pending) == count


def test_a_buffer_without_its_template_is_unread():
    buffer = obj("CapacityBuffer", "spare", spec={"podTemplateRef": {"name": "shape"}, "replicas": 1})
    assert scenario(buffer).unread == ("CapacityBuffer default/spare",)


def quota(hard, metadata=None, **spec):
    return obj("ResourceQuota", "team", metadata, spec={"hard": hard, **spec})


def of_class(name):
    return {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [name]}]}


@pytest.mark.parametrize(
    ("objects", "admitted"),
    [
        pytest.param([quota({"pods": 3})], 3, id="pods"),
        pytest.param([quota({"cpu": 1})], 2, id="requests"),
        pytest.param([quota({"limits.cpu": 3})], 3, id="limits"),
        pytest.param([quota({"cpu": 1}), node(), pod(nodeName="n1")], 1, id="running pods come first"),
        pytest.param([quota({"requests.memory": "1Ti"})], 0, id="a request that must be stated"),
        pytest.param([quota({"pods": 1}, {"namespace": "other"})], 5, id="another namespace"),
        pytest.param([quota({"services": 0, "requests.nvidia.com/gpu": 0})], 5, id="other resources"),
        pytest.param([quota({"pods": 1}, scopes=["BestEffort"])], 5, id="outside the scope"),
        pytest.param([quota({"pods": 1}, scopes=["NotTerminating"])], 1, id="inside it"),
        pytest.param([quota({"pods": 1}, scopeSelector=of_class("high"))], 1, id="its priority class"),
        pytest.param([quota({"pods": 1}, scopeSelector=of_class("low"))], 5, id="another class"),
        pytest.param(
            [
                quota({"limits.memory": "2Gi"}),
                obj(
                    "LimitRange", "r", spec={"limits": [{"type": "Container", "default": {"memory": "1Gi"}}]}
                ),
            ],
            2,
            id="a LimitRange's default",
        ),
    ],
)
def test_pods_beyond_a_quota_are_blocked(objects, admitted):
    pods = {"containers": [container(requests={"cpu": 0.5}, limits={"cpu": 1})], "priorityClassName": "high"}
    reasons = [new.template.blocked for new in problem(workload(replicas=5, pods=pods), *objects).pending]
    assert reasons[:admitted] == [""] * admitted
    assert sum("ResourceQuota `team`" in reason for reason in reasons) == 5 - admitted
