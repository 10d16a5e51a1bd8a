# Nodes whose local NVMe disks are their ephemeral storage; ../pods/raid0.yaml runs on them.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: raid0
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: raid0}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r, i]}
        # Without this, types with no local disks would be launched too, and use their EBS volume.
        - {key: karpenter.k8s.aws/instance-local-nvme, operator: Exists}
      taints:
        - {key: example.com/local-disks, effect: NoSchedule}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: raid0
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  instanceStorePolicy: RAID0
