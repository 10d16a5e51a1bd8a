# One pool for both tenancies. Only the pods that ask for dedicated hardware get it.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: any-tenancy
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: any-tenancy
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: any-tenancy}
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
  name: ledger
spec:
  replicas: 2
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      nodeSelector:
        karpenter.sh/nodepool: any-tenancy
        karpenter.k8s.aws/instance-tenancy: dedicated
      containers:
        - name: main
          image: ledger
          resources:
            requests: {cpu: 1, memory: 2Gi}
