"""How much Tenon remembers of what it derives from pools and classes."""

# The size of a cache of small values, one for each pool or class. A ConfigMap holds fewer than half as many
# manifests, and an LRU cache that is one entry too small for a loop over them misses every time.
MOST_MANIFESTS = 2048
