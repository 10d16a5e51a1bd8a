# The chart puts the release's label matchers in place of SELECTOR.
rules:
  - alert: TenonHasNoLeader
    # With every pod down the sum has no value, and could not differ from 1.
    expr: (sum(tenon_leader{SELECTOR}) or vector(0)) != 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} replicas of Tenon lead, where one should. With none, no node is launched."
  - alert: TenonIsDown
    expr: absent(tenon_build_info{SELECTOR})
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica of this read-only Tenon can be scraped.
  - alert: TenonManifestsAreFaulty
    expr: min(tenon_manifests_valid{SELECTOR}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An edit to the pools or classes is faulty, and a new pod would not start. Run tenon validate.
  - alert: TenonCannotReadEC2
    expr: max(tenon_cache_age_seconds{SELECTOR, job_name="instances"}) > 300
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Tenon's list of instances is out of date. Run tenon doctor.
  - alert: TenonCannotReadItsQueue
    expr: min by (queue) (tenon_interruption_queue_up{SELECTOR}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Interruptions go unseen, since the queue {{ $labels.queue }} cannot be polled.
  - alert: TenonHoldsFailedNodesBack
    expr: max(tenon_interruptions_held_back{SELECTOR}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Instances fail their status checks, and Tenon leaves them alone. Run tenon interruptions.
  - alert: TenonInstancesAreUnregistered
    expr: max by (node_pool) (tenon_unregistered_instances{SELECTOR}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: You pay for instances of {{ $labels.node_pool }} that are no Nodes.
  - alert: TenonInstancesNeverJoin
    expr: sum by (node_pool) (increase(tenon_unregistered_terminations_total{SELECTOR}[1h])) > 2
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Instances of {{ $labels.node_pool }} keep being terminated for want of a Node. Run tenon doctor.
  - alert: TenonInstancesAreOrphaned
    expr: max by (node_pool) (tenon_instances_orphaned{SELECTOR}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: You pay for instances of {{ $labels.node_pool }}, which has been renamed or removed.
  - alert: TenonPoolCannotGrow
    expr: max by (node_pool) (tenon_node_group_problems{SELECTOR}) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Cluster Autoscaler cannot grow {{ $labels.node_pool }}. tenon node-groups says why.
  - alert: TenonLaunchesFail
    expr: >-
      sum by (node_pool) (increase(tenon_launches_total{SELECTOR, outcome!~"launched|partial|limit_exceeded"}[30m])) > 2
      unless sum by (node_pool) (increase(tenon_launches_total{SELECTOR, outcome=~"launched|partial"}[30m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Every launch for {{ $labels.node_pool }} has failed for a while.
  - alert: TenonStepsAreCalledOff
    expr: sum by (node_pool, reason) (increase(tenon_disruption_steps_total{SELECTOR, result="called-off"}[3h])) > 2
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Steps for {{ $labels.reason }} in {{ $labels.node_pool }} keep being called off. The Nodes' Events say why.
  - alert: TenonNodesAreHeld
    # A budget holds most nodes of any long roll, so only a roll that stands still counts.
    expr: >-
      max by (node_pool, reason) (tenon_disruption_held_nodes{SELECTOR, reason=~"drift|expiry|repair"}) > 0
      unless sum by (node_pool, reason) (increase(tenon_disruption_steps_total{SELECTOR, result="finished"}[1h])) > 0
    for: 24h
    labels: {severity: info}
    annotations:
      summary: Nodes of {{ $labels.node_pool }} have waited a day to go for {{ $labels.reason }}. tenon instances list says why.
  - alert: TenonDisruptionKeepsFailing
    expr: sum by (step) (increase(tenon_interruption_step_failures_total{SELECTOR}[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Tenon keeps failing at the step {{ $labels.step }} of taking a node away. Its log says why.
  - alert: TenonCertificateExpires
    expr: min(tenon_tls_certificate_expiry_timestamp_seconds{SELECTOR}) - time() < 7 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Tenon's certificate expires within a week, and is not being renewed.
