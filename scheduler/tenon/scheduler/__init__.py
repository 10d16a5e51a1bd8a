"""Pods, nodes and instance types in; a plan out. No I/O and no clock."""
