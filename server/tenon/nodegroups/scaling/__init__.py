"""Who belongs to each group, and how groups grow and shrink."""
