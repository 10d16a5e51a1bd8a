"""Keeps static pools at their `replicas`, where no core of Karpenter's does."""
