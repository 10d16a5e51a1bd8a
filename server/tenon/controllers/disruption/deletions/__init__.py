"""Draining and terminating the instances that a caller names."""
