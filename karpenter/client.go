package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"tenon.sh/tenon-karpenter/tenonv1"
)

type rpc[In, Out any] = func(context.Context, In, ...grpc.CallOption) (Out, error)

func connect(address string) (tenonv1.CloudProviderServiceClient, error) {
	// A restarted Tenon is back within seconds, and gRPC would wait up to two minutes to look.
	retries := backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, MaxDelay: 2 * time.Second}
	connection, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(256<<20), grpc.WaitForReady(true)),
		grpc.WithNoProxy(),
	)
	return tenonv1.NewCloudProviderServiceClient(connection), err
}

// describe waits for Tenon, which starts beside the core and first loads its catalog.
func describe(client tenonv1.CloudProviderServiceClient) *tenonv1.DescribeProviderResponse {
	for attempt := 1; ; attempt++ {
		description, err := call(context.Background(), 5*time.Second, client.DescribeProvider, &tenonv1.DescribeProviderRequest{})
		if err == nil {
			return description
		}
		if attempt%5 == 0 {
			fmt.Fprintln(os.Stderr, "waiting for Tenon:", err)
		}
		time.Sleep(time.Second)
	}
}

func call[In, Out any](ctx context.Context, timeout time.Duration, method rpc[In, Out], request In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := method(ctx, request)
	return reply, coreError(err)
}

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

var errStandby = errors.New("the Tenon beside this core is the standby")

// leaseGate lets the core take or renew its Lease only while its own Tenon leads.
// A core that cannot renew exits, so the two that lead are always of one pod.
type leaseGate struct {
	client tenonv1.CloudProviderServiceClient
	next   http.RoundTripper
}

func (g leaseGate) RoundTrip(request *http.Request) (*http.Response, error) {
	// A standby still reads, since it counts a Lease's term from when it saw the last renewal.
	if request.Method != http.MethodGet {
		reply, err := call(request.Context(), 3*time.Second, g.client.DescribeProvider, &tenonv1.DescribeProviderRequest{})
		if !reply.GetIsLeader() {
			return nil, cmp.Or(err, errStandby)
		}
	}
	return g.next.RoundTrip(request)
}
