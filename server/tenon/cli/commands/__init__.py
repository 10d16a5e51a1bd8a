"""One module for each command. Each imports what is heavy only once its command runs."""
