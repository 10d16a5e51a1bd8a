"""Takes nodes away. Each reason says which and how urgently; one state machine replaces and drains them."""
