"""The reasons to take a node away, one in each file."""
