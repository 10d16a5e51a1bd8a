"""The placement rules, one to a file. Each answers with the set of targets that it allows."""
