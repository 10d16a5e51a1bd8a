"""Cordons, drains and replaces the nodes that AWS is about to take."""
