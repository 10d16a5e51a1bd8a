"""A target is where a pod could go: a node, or an offer that could become one. Sets of them are bit masks."""
