"""Free placement: nodes that hold the pods when kube-scheduler chooses by its default scores."""
