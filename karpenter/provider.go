package main

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"tenon.sh/tenon-karpenter/tenonv1"
)

const (
	// A launch may wait its turn under EC2's rate limits. The core gives a claim up after five minutes.
	launchTimeout = 4 * time.Minute
	callTimeout   = time.Minute
	listPageSize  = 1000
)

// provider answers each of the core's questions with one call to Tenon.
type provider struct {
	client      tenonv1.CloudProviderServiceClient
	description *tenonv1.DescribeProviderResponse
	catalogs    *catalogs
}

func newProvider(client tenonv1.CloudProviderServiceClient, description *tenonv1.DescribeProviderResponse) *provider {
	return &provider{client, description, newCatalogs(client, description)}
}

func (p *provider) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	reply, err := call(ctx, launchTimeout, p.client.Create, createRequest(claim))
	if err != nil {
		// The core plans again at once, and must see what has run out.
		p.catalogs.expire()
		return nil, err
	}
	return nodeClaim(reply.Instance), nil
}

func (p *provider) Delete(ctx context.Context, claim *v1.NodeClaim) error {
	_, err := call(ctx, callTimeout, p.client.Delete, &tenonv1.DeleteRequest{ProviderId: claim.Status.ProviderID})
	return err
}

func (p *provider) Get(ctx context.Context, providerID string) (*v1.NodeClaim, error) {
	reply, err := call(ctx, callTimeout, p.client.Get, &tenonv1.GetRequest{ProviderId: providerID})
	if err != nil {
		return nil, err
	}
	return nodeClaim(reply.Instance), nil
}

func (p *provider) List(ctx context.Context) (claims []*v1.NodeClaim, _ error) {
	for token := ""; ; {
		reply, err := call(ctx, callTimeout, p.client.List, &tenonv1.ListRequest{PageSize: listPageSize, PageToken: token})
		if err != nil {
			return nil, err
		}
		for _, instance := range reply.Instances {
			claims = append(claims, nodeClaim(instance))
		}
		if token = reply.NextPageToken; token == "" {
			return claims, nil
		}
	}
}

func (p *provider) GetInstanceTypes(ctx context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	return p.catalogs.get(ctx, pool)
}

func (p *provider) IsDrifted(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	request := &tenonv1.IsDriftedRequest{ProviderId: claim.Status.ProviderID, NodeClass: claim.Spec.NodeClassRef.Name}
	reply, err := call(ctx, callTimeout, p.client.IsDrifted, request)
	if reply.GetDrifted() {
		// An interruption shows as drift, and has closed its offering to the replacement.
		p.catalogs.expire()
	}
	return cloudprovider.DriftReason(reply.GetReason()), err
}

func (p *provider) RepairPolicies() (policies []cloudprovider.RepairPolicy) {
	for _, policy := range p.description.RepairPolicies {
		policies = append(policies, cloudprovider.RepairPolicy{
			ConditionType:      corev1.NodeConditionType(policy.ConditionType),
			ConditionStatus:    corev1.ConditionStatus(policy.ConditionStatus),
			TolerationDuration: time.Duration(policy.TolerationSeconds) * time.Second,
		})
	}
	return policies
}

func (p *provider) Name() string { return "tenon" }

func (p *provider) GetSupportedNodeClasses() []status.Object { return []status.Object{&EC2NodeClass{}} }
