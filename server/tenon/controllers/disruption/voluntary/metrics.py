"""What the voluntary reasons show in metrics."""

from prometheus_client import Counter, Gauge, Histogram

from tenon.runtime.gauges import GaugeTable

STEPS = Counter(
    "tenon_disruption_steps",
    "Steps that were started, finished or called off",
    ["node_pool", "reason", "result"],
)
SAVED = Counter(
    "tenon_disruption_saved_dollars_per_hour", "What finished steps took off the hourly bill", ["node_pool"]
)
ADVISED = Gauge(
    "tenon_disruption_advised_dollars_per_hour", "With --disruption=report, what the steps found would save"
)
PLAN_SECONDS = Histogram(
    "tenon_disruption_plan_seconds", "How long the planner took", buckets=(0.1, 0.5, 1, 2.5, 5, 15, 60)
)
WANTED = GaugeTable(
    "tenon_disruption_wanted_nodes",
    "Nodes that a reason wants gone, or for savings may consider",
    ["node_pool", "reason"],
)
HELD = GaugeTable(
    "tenon_disruption_held_nodes", "Those of them that something holds back", ["node_pool", "reason"]
)
