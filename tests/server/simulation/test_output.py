from html.parser import HTMLParser

import pytest

from tenon.cli.plan import page, table
from tenon.model import labels
from tenon.v1 import scheduler_pb2 as pb

HOSTILE = '"><img src=x onerror=alert(1)>[red]\x1b[2J'


def planned(name="default-1", zone="us-east-1a", workload="shop/web", **fields):
    return pb.Node(
        name=name,
        node_pool="default",
        instance_type="m7g.large",
        zone=zone,
        capacity_type="spot",
        allocatable={"cpu": "2", "memory": "8Gi"},
        reserved={"cpu": "100m"},
        resources={"cpu": "1600m", "memory": "3Gi"},
        pod_groups=[{"name": workload, "count": 3, "requests": {"cpu": "500m", "memory": "1Gi"}}],
        **{"price_per_hour": 0.1} | fields,
    )


def plan_of(*nodes, refused=(), **fields):
    return pb.SimulateResponse(
        nodes=nodes,
        placements=[
            {"pod": f"{each.pod_groups[0].name}-{n}", "node": each.name} for each in nodes for n in range(3)
        ],
        unschedulable=[{"pod": pod, "reason": why, "cause": pb.CAUSE_NO_CAPACITY} for pod, why in refused],
        price_per_hour=0.1 * len(nodes),
        lower_bound_per_hour=0.08 * len(nodes),
        **fields,
    )


@pytest.fixture
def printed(capsys):
    def lines(plan, unicode=True):
        table.print_plan(plan, unicode)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]

    return lines


def test_the_table_shows_nodes_pods_refusals_and_cost(printed):
    refused = [(f"shop/big-{n}", "too big") for n in range(30)] + [("shop/odd", "too odd")]
    assert printed(plan_of(planned(), planned("default-2"), refused=refused)) == [
        "NEW NODE POOL TYPE ZONE CAPACITY CPU MEMORY PODS HOURLY",
        "default-1 default m7g.large us-east-1a spot ████████░░ 80% ████░░░░░░ 38% 3 $0.1000",
        "default-2 default m7g.large us-east-1a spot ████████░░ 80% ████░░░░░░ 38% 3 $0.1000",
        "PODS COUNT EACH REQUESTS ON",
        "shop/web 6 500m cpu, 1Gi memory default-1 (3), default-2 (3)",
        "UNSCHEDULABLE",
        "shop/big-0 and 29 more (no capacity): too big",
        "shop/odd (no capacity): too odd",
        "6 pods placed on 2 new nodes; 31 unschedulable.",
        "Cost: $0.2000 an hour, $146.00 a month.",
        "Lower bound: $0.1600 an hour; the plan is 25.0% above it.",
    ]


def test_a_large_plan_is_summed_by_kind_of_node(printed):
    lines = printed(
        plan_of(*(planned(f"default-{n}", workload=f"shop/w{n}") for n in range(100))), unicode=False
    )
    assert lines[1] == "100 default m7g.large us-east-1a spot ########.. 80% ####...... 38% 300 $10.0000"
    assert "others 180 - see -o json or -o html" in lines


def test_estimates_are_marked_wherever_a_price_is(printed):
    plan = plan_of(planned(price_is_estimate=True), price_is_estimate=True)
    for text in ("\n".join(printed(plan)), page.render_page(plan)):
        assert text.count("$") == text.count("~$") > 3
        assert "are estimates" in text


def test_both_forms_show_a_rollouts_stages(printed):
    stages = {"peak": plan_of(planned(), refused=[("shop/web-9", "stuck")]), "end": plan_of()}
    rollout = {"deployments": [{"deployment": "shop/web", "replicas": 6, "max_surge": 2}], **stages}
    plan = plan_of(planned(), planned("default-2"), rollout=rollout)
    lines = printed(plan)
    assert {"at peak surge 3 1 1 $0.1000", "at its end 0 0 0 $0.0000"} < set(lines)
    for text in ("\n".join(lines), page.render_page(plan)):
        assert "6 replicas, surge 2" in text
        assert "stuck" in text


class Page(HTMLParser):
    def __init__(self, plan):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page.render_page(plan))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_fills_each_node_with_its_pods_by_zone():
    found = Page(
        plan_of(planned("second", "zone-b"), planned("first", "zone-a"), refused=[("shop/big", "too big")])
    )
    order = [found.text.index(words) for words in ("too big", "zone-a", "first", "zone-b", "second")]
    assert order == sorted(order)
    assert "shop/web-2" in found.text
    widths = [attributes["style"] for _, attributes in found.tags if attributes.get("title") == "shop/web"]
    assert widths == ["width:75.00%;--n:3", "width:37.50%;--n:3"] * 2


def test_users_text_stays_text_and_the_page_loads_nothing(printed):
    plan = plan_of(planned(HOSTILE, HOSTILE, HOSTILE), refused=[(HOSTILE, HOSTILE)], warnings=[HOSTILE])
    found = Page(plan)
    assert HOSTILE in found.text
    assert not [tag for tag, attributes in found.tags if {"src", "href", "onerror"} & attributes.keys()]
    assert "\x1b" not in "".join(printed(plan))


def test_a_huge_page_says_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(page, "MAX_CARDS", 2)
    found = Page(plan_of(*(planned(f"default-{n}") for n in range(5))))
    assert [tag for tag, _ in found.tags].count("article") == 2
    assert "3 more nodes not shown" in found.text


def test_an_empty_plan_says_so(printed):
    said, hint = printed(plan_of())
    assert said == "No pod is pending, so no node is needed."
    assert "`tenon savings`" in hint
    assert "`tenon diff`" in hint
    assert "Placement plan" in Page(plan_of()).text


def test_a_price_that_is_not_the_types_usual_one_is_explained(printed):
    reserved, dedicated = (
        planned("a-1", price_per_hour=0),
        planned("b-1", labels={labels.TENANCY: "dedicated"}),
    )
    reserved.capacity_type, dedicated.capacity_type = "reserved", "on-demand"
    rows = printed(plan_of(reserved, dedicated))
    assert rows[1].endswith(" paid")
    assert "on-demand, dedicated" in rows[2]
