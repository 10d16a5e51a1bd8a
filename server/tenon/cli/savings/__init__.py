"""The forms in which savings are printed."""
