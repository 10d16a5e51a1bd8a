"""The rules of a NodePool, as pure functions."""
