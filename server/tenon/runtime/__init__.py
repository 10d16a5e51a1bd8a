"""How background work runs: the manager, its work queues and leader election."""
