# The pool asks for three families, and the pods allow one, so they need --min-values-policy BestEffort.
# They prefer a node each, which --preference-policy Ignore does not buy.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: flexible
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
  name: flexible
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: flexible}
      requirements:
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: [c6i, m6i, r6i]
          minValues: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 6
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      nodeSelector:
        karpenter.k8s.aws/instance-family: r6i
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: cache}
      containers:
        - name: main
          image: cache
          resources:
            requests: {cpu: 250m, memory: 1Gi}
