// Command tenon-karpenter is Karpenter's core with Tenon as its cloud provider.
//
// It takes the core's flags and variables, and reaches Tenon at TENON_ADDRESS.
// With the one argument "crds" it prints the core's CustomResourceDefinitions.
package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"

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
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "crds" {
		os.Stdout.Write(definitions)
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
	maps.Copy(v1.NormalizedLabels, description.LabelAliases)

	kube.Wrap(func(next http.RoundTripper) http.RoundTripper { return leaseGate{client, next} })
	ctx, op := operator.NewOperator(operator.WithLeaderElectionConfig(kube))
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

var definitions = slices.Concat(apis.NodePoolCRD, apis.NodeClaimCRD, apis.NodeOverlayCRD, apis.CapacityBufferCRD)
