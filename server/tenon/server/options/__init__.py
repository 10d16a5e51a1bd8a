"""Command-line options, a group a file. These import little, so that every command starts quickly."""
