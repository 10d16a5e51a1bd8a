"""Resolving a node class's selectors to AWS resources."""
