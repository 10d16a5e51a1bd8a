"""Which one node group to grow for the pending pods."""
