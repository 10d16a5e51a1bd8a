"""gRPC services, the command line, Kubernetes access and metrics."""
