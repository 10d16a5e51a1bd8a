"""Keeping spot launches out of the pools that keep being reclaimed."""
