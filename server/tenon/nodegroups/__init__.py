"""Cluster Autoscaler's externalgrpc protocol."""
