"""`tenon doctor`: whether a server with these options would work, and what to mend if not."""
