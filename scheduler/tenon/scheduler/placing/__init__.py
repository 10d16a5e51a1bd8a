"""Decides the order of the pods and their domains, and proves the result."""
