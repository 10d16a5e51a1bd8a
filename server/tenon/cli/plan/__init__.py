"""A plan for people: as a table, and as a page."""
