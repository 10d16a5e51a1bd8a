"""Steps that take nodes away: the cheapest end state, and new nodes for those that must go."""
