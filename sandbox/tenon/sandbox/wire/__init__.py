"""How requests reach the sandbox, and how its answers are spelled."""
