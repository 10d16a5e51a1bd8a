"""The tenon.v1 services."""
