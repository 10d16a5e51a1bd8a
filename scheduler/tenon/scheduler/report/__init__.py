"""Turns a layout into what the user reads."""
