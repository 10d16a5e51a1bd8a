package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"

	"tenon.sh/tenon-karpenter/tenonv1"
)

type replica struct {
	tenonv1.CloudProviderServiceClient
	leads   bool
	failure error
}

func (r replica) DescribeProvider(context.Context, *tenonv1.DescribeProviderRequest, ...grpc.CallOption) (*tenonv1.DescribeProviderResponse, error) {
	if r.failure != nil {
		return nil, r.failure
	}
	return &tenonv1.DescribeProviderResponse{IsLeader: r.leads}, nil
}

type apiServer struct{}

func (apiServer) RoundTrip(*http.Request) (*http.Response, error) { return &http.Response{}, nil }

func TestTheLeaseIsWrittenOnlyBesideTheTenonThatLeads(t *testing.T) {
	away := errors.New("away")
	for name, row := range map[string]struct {
		tenon  replica
		method string
		want   error
	}{
		"a leader renews":         {replica{leads: true}, http.MethodPut, nil},
		"a standby reads":         {replica{}, http.MethodGet, nil},
		"a standby takes nothing": {replica{}, http.MethodPut, errStandby},
		"a standby makes nothing": {replica{}, http.MethodPost, errStandby},
		"Tenon does not answer":   {replica{failure: away}, http.MethodPut, away},
	} {
		_, err := leaseGate{row.tenon, apiServer{}}.RoundTrip(httptest.NewRequest(row.method, "/lease", nil))
		if !errors.Is(err, row.want) {
			t.Errorf("%s: got %v, want %v", name, err, row.want)
		}
	}
}
