package main

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"tenon.sh/tenon-karpenter/tenonv1"
)

// An idle core asks for each pool's catalog every two seconds or so.
const catalogFreshFor = 10 * time.Second

type catalog struct {
	etag  string
	types []*cloudprovider.InstanceType
	// Of the pool, whose edit may name another class.
	generation int64
	askedAt    time.Time
}

// catalogs keeps each pool's last catalog. Pools whose catalogs have one etag share one in memory.
type catalogs struct {
	client      tenonv1.CloudProviderServiceClient
	description *tenonv1.DescribeProviderResponse
	mutex       sync.Mutex
	byPool      map[string]catalog
	expiredAt   time.Time
}

func newCatalogs(client tenonv1.CloudProviderServiceClient, description *tenonv1.DescribeProviderResponse) *catalogs {
	return &catalogs{client: client, description: description, byPool: map[string]catalog{}}
}

func (c *catalogs) expire() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.expiredAt = time.Now()
}

// get returns a slice of the caller's own, since the core sorts what it is given.
func (c *catalogs) get(ctx context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	last, now := c.byPool[pool.Name], time.Now()
	if last.generation == pool.Generation && last.askedAt.After(c.expiredAt) && now.Sub(last.askedAt) < catalogFreshFor {
		return slices.Clone(last.types), nil
	}
	request := &tenonv1.GetInstanceTypesRequest{NodePool: pool.Name, NodeClass: pool.Spec.Template.Spec.NodeClassRef.Name}
	known := map[string][]*cloudprovider.InstanceType{}
	for name, other := range c.byPool {
		if now.Sub(other.askedAt) > time.Hour {
			delete(c.byPool, name)
		} else if _, seen := known[other.etag]; !seen {
			known[other.etag] = other.types
			request.KnownEtags = append(request.KnownEtags, other.etag)
		}
	}
	reply, err := call(ctx, callTimeout, c.client.GetInstanceTypes, request)
	if err != nil {
		return nil, err
	}
	types := known[reply.Etag]
	if !reply.NotModified {
		types = instanceTypes(reply.InstanceTypes, c.description)
	}
	c.byPool[pool.Name] = catalog{reply.Etag, types, pool.Generation, now}
	return slices.Clone(types), nil
}
