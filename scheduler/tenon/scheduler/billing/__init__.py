"""What a running cluster costs, and what it could cost."""
