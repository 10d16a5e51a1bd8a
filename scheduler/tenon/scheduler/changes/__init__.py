"""What a change to pools, classes or workloads would do to a running cluster."""
