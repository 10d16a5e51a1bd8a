"""Everything AWS, one concern a module."""
