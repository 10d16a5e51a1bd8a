# Rows of panels that share the width. Each query is under its legend, and SELECTOR is as in alerts.yaml.
rows:
  - title: Cost
    type: stat
    panels:
      - title: An hour
        unit: currencyUSD
        queries: {cost: "sum(tenon_cost_dollars_per_hour{SELECTOR})"}
      - title: A month, at this rate
        unit: currencyUSD
        queries: {cost: "730 * sum(tenon_cost_dollars_per_hour{SELECTOR})"}
      - title: On spot
        unit: percentunit
        queries:
          share: (sum(tenon_cost_dollars_per_hour{SELECTOR, capacity_type="spot"}) or vector(0)) / sum(tenon_cost_dollars_per_hour{SELECTOR})
      - title: At estimated prices
        unit: percentunit
        queries:
          share: (sum(tenon_cost_dollars_per_hour{SELECTOR, estimated="true"}) or vector(0)) / sum(tenon_cost_dollars_per_hour{SELECTOR})
      - title: Taken off the hourly bill in this range
        unit: currencyUSD
        queries: {saved: "sum(increase(tenon_disruption_saved_dollars_per_hour_total{SELECTOR}[$__range])) or vector(0)"}
      - title: Advised saving an hour
        unit: currencyUSD
        queries: {advised: "max(tenon_disruption_advised_dollars_per_hour{SELECTOR})"}
  - panels:
      - title: Hourly cost by pool
        unit: currencyUSD
        stacked: true
        queries: {"{{node_pool}}": "sum by (node_pool) (tenon_cost_dollars_per_hour{SELECTOR})"}
      - title: Hourly cost by capacity type
        unit: currencyUSD
        stacked: true
        queries: {"{{capacity_type}}": "sum by (capacity_type) (tenon_cost_dollars_per_hour{SELECTOR})"}
      - title: Instances that are paid for
        stacked: true
        queries: {"{{node_pool}} {{capacity_type}}": "sum by (node_pool, capacity_type) (tenon_cost_instances{SELECTOR})"}
  - title: Nodes
    panels:
      - title: Launches in ten minutes
        queries: {"{{outcome}}": "sum by (outcome) (increase(tenon_launches_total{SELECTOR}[10m]))"}
      - title: Offerings without capacity
        queries: {"{{capacity_type}}": "max by (capacity_type) (tenon_unavailable_offerings{SELECTOR})"}
      - title: Instances that need a look
        queries:
          drifted: sum(tenon_instances_drifted{SELECTOR})
          expired: sum(tenon_instances_expired{SELECTOR})
          orphaned: sum(tenon_instances_orphaned{SELECTOR})
          unregistered: sum(tenon_unregistered_instances{SELECTOR})
          without a price: sum(tenon_cost_instances{SELECTOR, priced="false"})
  - title: Disruption
    panels:
      - title: Steps in an hour
        queries: {"{{reason}} {{result}}": "sum by (reason, result) (increase(tenon_disruption_steps_total{SELECTOR}[1h]))"}
      - title: Nodes that are held back
        queries: {"{{node_pool}} {{reason}}": "sum by (node_pool, reason) (tenon_disruption_held_nodes{SELECTOR})"}
      - title: Interruptions in an hour
        queries: {"{{kind}}": "sum by (kind) (increase(tenon_interruptions_total{SELECTOR}[1h]))"}
  - title: Server
    panels:
      - title: Replicas
        queries:
          leading: sum(tenon_leader{SELECTOR}) or vector(0)
          running: count(tenon_build_info{SELECTOR}) or vector(0)
      - title: Calls by code
        unit: reqps
        queries: {"{{code}}": "sum by (code) (rate(tenon_rpc_total{SELECTOR}[$__rate_interval]))"}
      - title: Call time, 99th percentile
        unit: s
        queries:
          "{{method}}": histogram_quantile(0.99, sum by (method, le) (rate(tenon_rpc_seconds_bucket{SELECTOR}[$__rate_interval])))
      - title: Requests to AWS by code
        unit: reqps
        queries: {"{{code}}": "sum by (code) (rate(tenon_aws_calls_total{SELECTOR}[$__rate_interval]))"}
