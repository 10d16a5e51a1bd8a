"""The groups on the wire."""
