"""Kinds that make pods through an operator."""

from collections import Counter

import pytest

from tenon.model.documents import parse_documents
from tenon.model.errors import InvalidInput
from tests.scheduler.reading.objects import (
    container,
    node,
    obj,
    owned_by,
    pending,
    pod,
    pod_spec,
    problem,
    scenario,
    template,
    workload,
)

MI = 1024**2
SMALL = {"spec": pod_spec()}
LARGE = {"spec": pod_spec(containers=[container(requests={"cpu": 2})])}
ONE_CPU = {"requests": {"cpu": 1}}
RAY = {
    "enableInTreeAutoscaling": True,
    "headGroupSpec": {"template": SMALL},
    "workerGroupSpecs": [
        {
            "groupName": "a",
            "replicas": 1,
            "minReplicas": 2,
            "maxReplicas": 5,
            "numOfHosts": 2,
            "template": LARGE,
        },
        {"groupName": "b", "replicas": 3, "suspend": True, "template": LARGE},
    ],
}


def custom(group, kind, name="x", metadata=None, **spec):
    return obj(kind, name, metadata, spec=spec) | {"apiVersion": f"{group}/v1"}


def prometheus(**spec):
    return custom("monitoring.coreos.com", "Prometheus", **{"resources": ONE_CPU} | spec)


def spark(**spec):
    return custom("sparkoperator.k8s.io", "SparkApplication", **spec)


def cron_job(**spec):
    return obj("CronJob", "x", spec={"jobTemplate": {"spec": {"parallelism": 3, "template": SMALL}}, **spec})


def by_size(*objects, **question):
    """The number of pending pods by their name without its number, and their millicores."""
    found = problem(*objects, **question)
    return Counter(
        (name[len("default/") :].rpartition("-")[0], made.requests["cpu"]) for name, made in found.pending
    )


KAFKA = custom("kafka.strimzi.io", "Kafka", kafka={"replicas": 5, "resources": ONE_CPU})
POOL = custom("kafka.strimzi.io", "KafkaNodePool", "b", {"labels": {"strimzi.io/cluster": "x"}}, replicas=3)
JOBS = [
    {
        "name": "w",
        "replicas": 2,
        "template": {"spec": {"parallelism": 4, "completions": 3, "template": SMALL}},
    }
]
JOB_SET = custom("jobset.x-k8s.io", "JobSet", replicatedJobs=JOBS)
GROUP = {"size": 4, "leaderTemplate": SMALL, "workerTemplate": LARGE}
LEADERS = custom("leaderworkerset.x-k8s.io", "LeaderWorkerSet", replicas=2, leaderWorkerTemplate=GROUP)
ROLLOUT = custom("argoproj.io", "Rollout", replicas=4, template=SMALL)
DONE = {"conditions": [{"type": "Complete", "status": "True"}]}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([cron_job()], {("x", 500): 3}, id="CronJob"),
        pytest.param([cron_job(suspend=True)], {}, id="suspended CronJob"),
        pytest.param([ROLLOUT], {("x", 500): 4}, id="Rollout"),
        pytest.param(
            [custom("argoproj.io", "Rollout", replicas=2, workloadRef={"name": "web"}), workload(replicas=0)],
            {("x", 500): 2},
            id="Rollout of a Deployment's template",
        ),
        pytest.param([prometheus(replicas=2, shards=3)], {("prometheus-x", 1000): 6}, id="Prometheus"),
        pytest.param(
            [custom("monitoring.coreos.com", "Alertmanager", resources=ONE_CPU, **pod_spec())],
            {("alertmanager-x", 1500): 1},
            id="Alertmanager with a sidecar",
        ),
        pytest.param(
            [spark(driver={"cores": 2}, executor={"instances": 100, "cores": 4, "coreRequest": "3500m"})],
            {("x-driver", 2000): 1, ("x-exec", 3500): 100},
            id="Spark",
        ),
        pytest.param(
            [spark(dynamicAllocation={"enabled": True, "minExecutors": 2, "initialExecutors": 3})],
            {("x-driver", 1000): 1, ("x-exec", 1000): 3},
            id="Spark with dynamic allocation",
        ),
        *(
            pytest.param(
                [custom("ray.io", kind, **spec)], {("x-head", 500): 1, ("x-a-worker", 2000): 4}, id=kind
            )
            for kind, spec in (
                ("RayCluster", RAY),
                ("RayJob", {"rayClusterSpec": RAY}),
                ("RayService", {"rayClusterConfig": RAY}),
            )
        ),
        pytest.param([KAFKA], {("x-kafka", 1000): 5}, id="Kafka"),
        pytest.param([KAFKA, POOL], {("x-b", 1000): 3}, id="a node pool inherits from its Kafka"),
        pytest.param(
            [custom("kafka.strimzi.io", "KafkaConnect", resources=ONE_CPU)],
            {("x-connect", 1000): 3},
            id="Connect",
        ),
        pytest.param([JOB_SET], {("x-w", 500): 6}, id="JobSet"),
        pytest.param([LEADERS], {("x", 500): 2, ("x-worker", 2000): 6}, id="LeaderWorkerSet"),
    ],
)
def test_each_kind_stands_for_its_pods(objects, expected):
    assert by_size(*objects) == expected
    assert scenario(*objects).unread == ()


def test_the_maximum_holds_for_autoscaled_kinds_too():
    scaler = {"scaleTargetRef": {"kind": "Rollout", "name": "x"}, "maxReplicas": 7}
    objects = ROLLOUT, obj("HorizontalPodAutoscaler", "x", spec=scaler), custom("ray.io", "RayCluster", **RAY)
    assert by_size(*objects, max_replicas=True) == {
        ("x", 500): 7,
        ("x-head", 500): 1,
        ("x-a-worker", 2000): 10,
    }


@pytest.mark.parametrize(
    ("spec", "mebibytes"),
    [
        pytest.param({"executor": {"memory": "512m"}}, 896, id="at least 384 MiB"),
        pytest.param({"executor": {"memory": "10g"}}, 11264, id="a tenth"),
        pytest.param({"type": "Python", "executor": {"memory": "10g"}}, 14336, id="more for Python"),
        pytest.param({"executor": {"memory": "4g", "memoryOverhead": "1024"}}, 5120, id="stated"),
        pytest.param(
            {"memoryOverheadFactor": "0.5", "sparkConf": {"spark.executor.memory": "2G"}}, 3072, id="factor"
        ),
    ],
)
def test_spark_adds_overhead_to_the_heap(spec, mebibytes):
    assert problem(spark(**spec)).pending[-1].template.requests["memory"] == mebibytes * MI


def test_fields_beside_the_resources_constrain_the_pods():
    made = template(prometheus(nodeSelector={"team": "a"}, podMetadata={"labels": {"tier": "b"}}))
    assert made.rules.node_selector == {"team": "a"}
    assert (made.labels["tier"], made.labels["app.kubernetes.io/name"]) == ("b", "prometheus")


def running(name, kind, owner, labels=None):
    return pod(name, owned_by(kind, owner) | {"labels": labels}, nodeName="n1")


@pytest.mark.parametrize(
    ("objects", "names"),
    [
        pytest.param(
            [
                prometheus(replicas=2),
                workload("StatefulSet", "prometheus-x", owned_by("Prometheus", "x"), replicas=2),
            ],
            ["prometheus-x-0", "prometheus-x-1"],
            id="its StatefulSet",
        ),
        pytest.param(
            [ROLLOUT, *(running(n, "ReplicaSet", "x-5d4f") for n in "abc")], ["x-0"], id="its pods alone"
        ),
        pytest.param(
            [
                spark(executor={"instances": 2}),
                running("d", "SparkApplication", "x"),
                running("e", "Pod", "d", {"spark-role": "executor", "sparkoperator.k8s.io/app-name": "x"}),
            ],
            ["x-exec-0"],
            id="executors under their driver",
        ),
        pytest.param(
            [
                KAFKA,
                *(
                    running(
                        n, "StrimziPodSet", "s", {"strimzi.io/cluster": "x", "strimzi.io/name": "x-kafka"}
                    )
                    for n in "abcd"
                ),
            ],
            ["x-kafka-0"],
            id="pods known by their labels",
        ),
        pytest.param(
            [
                custom("ray.io", "RayJob", rayClusterSpec=RAY),
                custom("ray.io", "RayCluster", "c", owned_by("RayJob", "x"), **RAY),
            ],
            ["c-head-0", *(f"c-a-worker-{n}" for n in range(4))],
            id="a RayJob's cluster",
        ),
        pytest.param(
            [JOB_SET, *(workload("Job", n, owned_by("JobSet", "x"), DONE, parallelism=3) for n in "ab")],
            [],
            id="a JobSet's finished Jobs",
        ),
        pytest.param(
            [cron_job(), workload("Job", "run", owned_by("CronJob", "x"), parallelism=3)],
            ["run-0", "run-1", "run-2"],
            id="a CronJob's active run",
        ),
        pytest.param(
            [cron_job(), workload("Job", "run", owned_by("CronJob", "x"), DONE)],
            ["x-0", "x-1", "x-2"],
            id="a CronJob's past run",
        ),
    ],
)
def test_what_an_object_already_has_is_not_counted_twice(objects, names):
    assert pending(problem(node(), *objects)) == names


DATABASE = custom("example.com", "Database", instances=3, resources=ONE_CPU)


@pytest.mark.parametrize(
    ("objects", "unread"),
    [
        pytest.param([DATABASE], ("Database default/x",), id="a count and resources"),
        pytest.param(
            [custom("a.sh", "Job", tasks=[{"template": SMALL}])], ("Job.a.sh default/x",), id="a template"
        ),
        pytest.param([DATABASE, running("p", "Database", "x")], (), id="its pods are there"),
        pytest.param([DATABASE, workload(metadata=owned_by("Database", "x"))], (), id="its Deployment is"),
        pytest.param([custom("kyverno.io", "ClusterPolicy", rules=[SMALL])], (), id="a policy on pods"),
        pytest.param([custom("cert-manager.io", "Certificate", dnsNames=["a"])], (), id="no sign of pods"),
    ],
)
def test_an_unknown_object_that_may_make_pods_is_named(objects, unread):
    found = scenario(node(), *objects)
    assert found.unread == unread
    assert (
        tuple(line.partition(":")[0] for line in found.problem.warnings if "may make pods" in line) == unread
    )


def table(pods):
    return tuple(parse_documents(f"{{kind: Database, group: example.com, pods: [{pods}]}}", "kinds.yaml"))


def test_a_user_can_describe_a_kind():
    kinds = table("{at: spec, replicas: instances, resources: resources}")
    assert by_size(DATABASE, workload_kinds=kinds) == {("x", 1000): 3}


@pytest.mark.parametrize(
    ("given", "pods", "words"),
    [
        (DATABASE, "{replica: a}", r"kinds.yaml:1: Database: pods\[0\].replica: .*replicas"),
        (DATABASE, "{at: spec}", "needs either template or resources"),
        (DATABASE, "{template: 'a[0]'}", "field names joined by dots"),
        (prometheus(resources={"requests": {"cpu": "x"}}), "", "Prometheus/x: spec.resources.requests.cpu"),
        (prometheus(replicas=10**6), "", "Prometheus/x: spec.replicas: .* the limit is"),
        (spark(driver={"memory": "1.5g"}), "", "SparkApplication/x: spec.driver.memory: expected a size"),
        (custom("argoproj.io", "Rollout"), "", "Rollout/x: spec.template.spec.containers"),
    ],
)
def test_a_fault_is_reported_where_it_was_written(given, pods, words):
    with pytest.raises(InvalidInput, match=words):
        problem(given, workload_kinds=table(pods))
