# tenon instance-types --sandbox -f examples/pools -f examples/overlays --node-pool default
#
# A Savings Plan covers the m7g family, so Tenon should weigh it at what it really costs.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: m7g-savings-plan
spec:
  weight: 10
  requirements:
  - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m7g]}
  - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  priceAdjustment: "-28%"
---
# A device plugin offers /dev/fuse on every node of one pool.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: fuse
spec:
  requirements:
  - {key: karpenter.sh/nodepool, operator: In, values: [default]}
  capacity:
    example.com/fuse: 8
