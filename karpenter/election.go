package main

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"tenon.sh/tenon-karpenter/tenonv1"
)

var errStandby = errors.New("the Tenon beside this core is the standby")

// following makes the core's election follow Tenon's: it can take or renew its Lease only while its own
// Tenon leads. A core that cannot renew exits, so the two that lead are always of one pod.
func following(client tenonv1.CloudProviderServiceClient, config *rest.Config) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return leaseGate{client, next} })
	return config
}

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
