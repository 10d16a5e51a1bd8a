"""Access to Kubernetes, which is optional."""
