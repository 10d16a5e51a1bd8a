// Command tenon-karpenter is Karpenter's core with Tenon as its cloud provider.
//
// It takes the core's flags and variables, and reaches Tenon at TENON_ADDRESS.
// With the one argument "crds" it prints the core's CustomResourceDefinitions.
package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/metrics"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"tenon.sh/tenon-karpenter/tenonv1"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "crds" {
		os.Stdout.Write(definitions())
		return
	}
	if len(os.Args) == 2 && (os.Args[1] == "-h" || os.Args[1] == "--help") {
		// This prints the core's flags and exits, with no wait for Tenon.
		injection.WithOptionsOrDie(context.Background(), options.Injectables...)
	}
	kube, err := config.GetConfig()
	exitOn(err, "no Kubernetes to talk to")
	client, err := connect(cmp.Or(os.Getenv("TENON_ADDRESS"), "127.0.0.1:50051"))
	exitOn(err, "TENON_ADDRESS")
	description := describe(client)
	// The operator reads these as it is made.
	v1.WellKnownLabels.Insert(description.WellKnownLabels...)
	cloudprovider.ReservationIDLabel = description.ReservationLabels[0]
	cloudprovider.ReservedCapacityLabels.Insert(description.ReservationLabels...)
	for alias, key := range description.LabelAliases {
		v1.NormalizedLabels[alias] = key
	}

	ctx, op := operator.NewOperator(operator.WithLeaderElectionConfig(following(client, kube)))
	// Tenon applies NodeOverlays itself, so the core's decorator would apply them twice.
	cloud := metrics.Decorate(newProvider(client, description))
	cluster := state.NewCluster(op.Clock, op.GetClient(), cloud)
	op.WithControllers(ctx, controllers.NewControllers(
		ctx, op.Manager, op.Clock, op.GetClient(), op.EventRecorder, cloud, cloud, cluster, op.InstanceTypeStore,
	)...).Start(ctx)
}

func exitOn(err error, what string) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "error: %s: %v\n", what, err)
		os.Exit(2)
	}
}

func definitions() []byte {
	var all []byte
	for _, crd := range [][]byte{apis.NodePoolCRD, apis.NodeClaimCRD, apis.NodeOverlayCRD, apis.CapacityBufferCRD} {
		all = append(append(all, "---\n"...), bytes.TrimPrefix(crd, []byte("---\n"))...)
	}
	return all
}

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
