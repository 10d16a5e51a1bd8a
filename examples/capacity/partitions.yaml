# Each replica on racks of its own, by a spread over the partitions of a placement group.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: partitioned
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  placementGroupSelector:
    name: sandbox-partition
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: partitioned
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: partitioned}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: [c, m, r]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker
spec:
  replicas: 3
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      nodeSelector:
        karpenter.sh/nodepool: partitioned
      topologySpreadConstraints:
        - topologyKey: karpenter.k8s.aws/placement-group-partition
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: broker}
      containers:
        - name: main
          image: broker
          resources:
            requests: {cpu: 1, memory: 4Gi}
