import copy
import random
from pathlib import Path

import pytest

from tenon.model.documents import Document, parse_documents
from tenon.model.errors import InvalidInput
from tenon.scheduler.reading import Question, read_scenario
from tests.scheduler.reading.objects import as_yaml, container, node, obj, pod, problem, workload
from tests.scheduler.reading.test_volumes import KEPT, STATEFUL
from tests.scheduler.reading.test_workloads import CHANGED, live, rolling

SHOP = Path(__file__).parents[3] / "examples/workloads/shop.yaml"
SPREAD = {"maxSkew": 1, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule"}


def test_an_error_names_the_file_line_object_and_field():
    text = as_yaml(node(), workload(pods={"containers": [container(requests={"memory": "2GB"})]}))
    line = 1 + text[: text.index("2GB")].count("\n")
    with pytest.raises(InvalidInput) as caught:
        read_scenario(parse_documents(text, "app.yaml"), ())
    field = "spec.template.spec.containers[0].resources.requests.memory"
    assert str(caught.value).startswith(f"app.yaml:{line}: Deployment/web: {field}: '2GB' is not a quantity")


def spread(**fields):
    return [pod(topologySpreadConstraints=[SPREAD | fields])]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        pytest.param([workload(replicas=-1)], "spec.replicas: must be from 0", id="negative replicas"),
        pytest.param([workload(replicas=1.5)], "spec.replicas: expected a whole number", id="half a replica"),
        pytest.param([workload(replicas=2 * 10**9)], "the limit is 500,000", id="too many replicas"),
        pytest.param(
            [workload(name=name, replicas=300_000) for name in "ab"],
            "Deployment/b: spec.replicas",
            id="too many in all",
        ),
        pytest.param(
            [workload(template=None)], "spec.template.spec.containers: a pod needs", id="no template"
        ),
        pytest.param([pod(containers={"name": "c"})], "spec.containers: expected a list", id="missing dash"),
        pytest.param([pod(nodeSelector=["a"])], "spec.nodeSelector: expected a mapping", id="list for a map"),
        pytest.param([pod(nodeSelector={"a": {}})], "spec.nodeSelector.a: expected text", id="map for text"),
        pytest.param([pod(overhead={"cpu": "-1"})], "spec.overhead.cpu: '-1' is negative", id="negative"),
        pytest.param(
            [pod(tolerations=[{"value": "a"}])], "operator: must be Exists", id="keyless toleration"
        ),
        pytest.param(spread(maxSkew=0), "[0].maxSkew: must be from 1", id="zero skew"),
        pytest.param(
            spread(whenUnsatisfiable="Never"), "one of DoNotSchedule, ScheduleAnyway", id="bad choice"
        ),
        pytest.param(
            spread(labelSelector={"app": "a"}), "labelSelector.app: unknown field", id="bare labels"
        ),
        pytest.param(
            spread(labelSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
            "matchExpressions[0].values: In needs at least one value",
            id="no values",
        ),
        pytest.param(
            [pod(), pod(hostNetwork=True)], "already defined, differently, at in.yaml:1", id="twice"
        ),
        pytest.param([pod(None)], "metadata.name: required", id="no name"),
        pytest.param([pod("a\x1b[2J")], "printable characters", id="terminal code in a name"),
        pytest.param([obj("deployment", "web")], "kind: did you mean Deployment?", id="lower-case kind"),
        pytest.param(
            [workload() | {"apiVersion": "app/v1"}], "apiVersion: a Deployment is not", id="bad group"
        ),
    ],
)
def test_input_that_could_be_misread_is_refused(objects, words):
    with pytest.raises(InvalidInput) as caught:
        problem(*objects)
    assert words in str(caught.value)
    assert caught.value.line


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (
            {"without_nodes": ("worker-l",)},
            "withoutNodes: there is no node 'worker-l'; did you mean worker-1?",
        ),
        (
            {"without_zones": ("us-east1a",)},
            "withoutZones: there is no zone 'us-east1a'; did you mean us-east-1a?",
        ),
    ],
)
def test_taking_away_what_is_not_there_is_refused(question, message):
    with pytest.raises(InvalidInput) as caught:
        problem(node("worker-1"), **question)
    assert str(caught.value) == message


ODD = [
    None,
    True,
    -1,
    0,
    2**62,
    1.5,
    "",
    "x",
    "5%",
    "web",
    "n1",
    [],
    [None],
    [[]],
    ["x"],
    [{}],
    {},
    {"a": {}},
]


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("seed", range(4))
def test_damaged_objects_give_a_problem_or_our_own_error(seed):
    rng, refused, rounds = random.Random(seed), 0, 250
    shop = [document.data for document in parse_documents(SHOP.read_bytes(), "shop.yaml")]
    for _ in range(rounds):
        changed = workload(pods=CHANGED, strategy=rolling("50%", 1))
        given, running = sides = copy.deepcopy([[*rng.sample(shop, 2), changed, STATEFUL, *KEPT], live(2)])
        for parent, key in rng.choices(
            [slot for side in sides for manifest in side for slot in slots(manifest)], k=2
        ):
            parent[key] = copy.deepcopy(rng.choice(ODD))
        question = Question(without_nodes=rng.choice([(), ("n1",)]))
        try:
            read_scenario(map(Document, given), (), question, map(Document, running))
        except InvalidInput:
            refused += 1
    assert 0 < refused < rounds
