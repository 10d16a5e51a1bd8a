"""The instances that exist: their tags, their drift and their end."""
