"""Reporting and handling interruptions."""
