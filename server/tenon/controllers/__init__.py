"""Controllers, which act on instances and their Nodes."""
