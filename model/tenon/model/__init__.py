"""Pure values and their parsing. Nothing here talks to AWS, Kubernetes or gRPC."""
