"""Launching instances: what to ask EC2 for, and asking once."""
