"""Keeping instances and their Nodes in step."""
