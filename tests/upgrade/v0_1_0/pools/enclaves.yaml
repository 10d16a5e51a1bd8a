# Nodes for Nitro Enclaves; ../pods/enclave.yaml runs on them.
# The cluster needs AWS's device plugin (aws/aws-nitro-enclaves-k8s-device-plugin), tolerating the taint below.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: enclaves
spec:
  template:
    metadata:
      labels:
        # The device plugin runs only on nodes with this label.
        aws-nitro-enclaves-k8s-dp: enabled
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: enclaves}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        # An enclave image is built for one architecture.
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      taints:
        - {key: example.com/enclaves, effect: NoSchedule}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: enclaves
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  enclaveOptions:
    enabled: true
    # What the user data below takes from the node; keep the two in step.
    # The memory appears in allocatable as hugepages-2Mi.
    allocator:
      cpus: 2
      memory: 768Mi
  extendedResources:
    # The device plugin offers four, but these two CPUs run only one enclave.
    aws.ec2.nitro/nitro_enclaves: 1
  # This runs before the kubelet starts, which counts CPUs and hugepages only once.
  userData: |
    #!/bin/bash
    set -euo pipefail
    dnf install -y aws-nitro-enclaves-cli
    cat > /etc/nitro_enclaves/allocator.yaml <<'EOF'
    ---
    memory_mib: 768
    cpu_count: 2
    EOF
    systemctl enable --now nitro-enclaves-allocator.service
