"""Manifests, from files and from requests."""
