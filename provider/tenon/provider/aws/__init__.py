"""Clients and AWS's errors."""
