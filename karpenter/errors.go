package main

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// coreError turns Tenon's reasons into the errors that the core acts on. It retries any other, and a
// retried launch has the same name. That includes LIMIT_EXCEEDED, which for a NodeClaim means "busy".
func coreError(err error) error {
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		switch info.GetReason() {
		case "NO_CAPACITY", "UNSATISFIABLE", "NAME_USED", "INVALID_INPUT":
			// The core drops such a claim. While it keeps one that is unlaunched, it plans nothing else.
			return cloudprovider.NewInsufficientCapacityError(err)
		case "NODE_CLASS_NOT_READY":
			return cloudprovider.NewNodeClassNotReadyError(err)
		case "NOT_FOUND":
			return cloudprovider.NewNodeClaimNotFoundError(err)
		}
	}
	return err
}
