"""A deterministic simulation: the provider and the sandbox, on one thread and a fake clock.

A seed decides every operation, fault, kill and failover, so a failure can be run again.
"""
