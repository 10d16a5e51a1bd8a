"""Simulations from end to end: input, the worker processes, and the reply."""
