# Reserved slots first, and on-demand nodes once those are full.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: reserved
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  capacityReservationSelectorTerms:
    - tags: {team: search}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: reserved
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: reserved}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: [reserved, on-demand]
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: [c, m, r]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 5
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector:
        karpenter.sh/nodepool: reserved
      containers:
        - name: main
          image: search
          resources:
            requests: {cpu: 3, memory: 8Gi}
