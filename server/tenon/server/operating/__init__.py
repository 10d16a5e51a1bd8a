"""Metrics, probes and leader election."""
