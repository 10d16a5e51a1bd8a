# Nodes with /dev/kvm; ../pods/kvm.yaml runs on them, and has the device plugin that they need.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: kvm
spec:
  template:
    metadata:
      labels:
        example.com/kvm: "true"
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: kvm}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      taints:
        - {key: example.com/kvm, effect: NoSchedule}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: kvm
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  # This turns the option on, and leaves out the types that lack it.
  cpuOptions:
    nestedVirtualization: enabled
  extendedResources:
    # What the device plugin will offer on each node; keep the two in step.
    example.com/kvm: 100
  userData: |
    #!/bin/bash
    set -euo pipefail
    echo kvm_intel > /etc/modules-load.d/kvm.conf
    modprobe kvm_intel
