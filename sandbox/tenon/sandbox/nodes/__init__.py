"""Nodes for the instances: what their bootstrap, kubelet and cloud controller would do."""
