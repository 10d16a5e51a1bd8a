"""Where a pod could go: nodes, and the offers that could become nodes. Sets of them are bit masks."""
