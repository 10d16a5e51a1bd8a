"""What the queue and its interruptions look like from outside."""

from prometheus_client import Counter, Gauge, Histogram

EVENTS = Counter(
    "tenon_interruption_events",
    "Events read, one for each instance named, by what became of them",
    ["outcome"],
)
REPORTED = Counter("tenon_interruptions", "Interruptions reported", ["kind"])
LAG = Histogram(
    "tenon_interruption_lag_seconds",
    "From AWS raising an event, to the second, until Tenon reported it",
    buckets=(1, 2, 5, 10, 30, 60, 120, 600),
)
PENDING = Gauge("tenon_interruptions_pending", "Interruptions that are not yet acknowledged")
HELD = Gauge("tenon_interruption_messages_held", "Messages that Tenon has received and keeps on the queue")
QUEUE_UP = Gauge("tenon_interruption_queue_up", "1 if the last poll worked; absent unless polling", ["queue"])
FAILURES = Counter("tenon_interruption_queue_failures", "Failed work on the queue", ["operation"])
HELD_BACK = Gauge("tenon_interruptions_held_back", "Failed status checks that nobody is told to act on")
