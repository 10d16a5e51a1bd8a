# A shop's twelve nodes, as `kubectl get` shows them, cut down to what savings read.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-10.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-1-10.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1a,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-11.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-2-11.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1b,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-12.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-3-12.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1c,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-13.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-1-13.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1a,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-14.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-2-14.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1b,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-15.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-3-15.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1c,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-16.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-1-16.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: r5.2xlarge, topology.kubernetes.io/zone: us-east-1a,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 59627Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-17.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-2-17.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: r5.2xlarge, topology.kubernetes.io/zone: us-east-1b,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 7910m, memory: 59627Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-18.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-3-18.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: c5.4xlarge, topology.kubernetes.io/zone: us-east-1c,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 15890m, memory: 27381Mi, pods: "234"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-19.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-1-19.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: c5.4xlarge, topology.kubernetes.io/zone: us-east-1a,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 15890m, memory: 27381Mi, pods: "234"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-20.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-2-20.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.xlarge, topology.kubernetes.io/zone: us-east-1b,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 3920m, memory: 14162Mi, pods: "58"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-21.ec2.internal
  labels: {kubernetes.io/hostname: ip-10-0-3-21.ec2.internal, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.xlarge, topology.kubernetes.io/zone: us-east-1c,
    karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand}
status:
  allocatable: {cpu: 3920m, memory: 14162Mi, pods: "58"}
