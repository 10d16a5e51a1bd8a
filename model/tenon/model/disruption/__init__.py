"""What may be taken away, and when: a pool's policy, and what holds a node."""
