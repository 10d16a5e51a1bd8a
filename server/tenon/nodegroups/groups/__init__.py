"""Which node groups the NodePools make."""
