apiVersion: v2
name: tenon
description: A gRPC cloud-provider plugin server for Kubernetes node autoscalers on AWS
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
