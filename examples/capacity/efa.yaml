# Tightly coupled work: one cluster placement group, and an EFA that takes no address.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: hpc
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  placementGroupSelector:
    name: sandbox-cluster
  networkInterfaces:
    - {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
    - {networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: hpc
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: hpc}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: [c6in, c7i]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: solver
spec:
  replicas: 4
  selector:
    matchLabels: {app: solver}
  template:
    metadata:
      labels: {app: solver}
    spec:
      nodeSelector:
        karpenter.sh/nodepool: hpc
      containers:
        - name: main
          image: solver
          resources:
            requests: {cpu: 120, memory: 200Gi}
            limits: {vpc.amazonaws.com/efa: 1}
