# -- The cluster that nodes join. The only required value, and not even that with `sandbox`.
clusterName: ""
# -- Use the embedded AWS, for a try-out with no account. Each pod has its own, and forgets it on a restart.
sandbox: false
# -- `standalone`: a Service with mutual TLS, a leader and a standby.
# `cluster-autoscaler`: one pod with Cluster Autoscaler, which calls Tenon on loopback.
# `sidecar`: the same with the containers of `sidecar.containers`.
# `karpenter`: pods with Karpenter's core, a leader and a standby.
mode: standalone

image:
  # -- No image is published: build the Dockerfile, push it, and name it here.
  repository: tenon
  # -- Default: the chart's appVersion. A digest may follow, as in `0.2.0@sha256:...`.
  tag: ""
  # -- When the kubelet pulls the pod's images.
  pullPolicy: IfNotPresent
  # -- Names of the Secrets with which it does.
  pullSecrets: []

# -- The AWS region. Default: what IRSA or Pod Identity puts in the pod's environment.
region: ""
cluster:
  # -- The API server that nodes join. Default: from EKS.
  endpoint: ""
  # -- Its CA, in base64. Default: from EKS.
  caBundle: ""
  # -- Its service CIDR. Default: from EKS.
  cidr: ""
  # -- Its version, such as "1.34", for AMI aliases. Default: from EKS.
  kubernetesVersion: ""
serviceAccount:
  # -- Make the ServiceAccount. With false, `name` is one that exists.
  create: true
  # -- Default: the release's name, plus `-tenon` unless it holds that word. Tenon's IAM role must trust this account.
  name: ""
  # -- The IAM role to assume through IRSA.
  roleArn: ""

# -- NodePools by name, each with its `spec` and perhaps `metadata`. They reload without a restart.
# In `karpenter` mode they become objects in the cluster, which Helm never deletes.
nodePools: {}
# -- EC2NodeClasses by name, likewise.
nodeClasses: {}
# -- More of both kinds as YAML text, as in `--set-file manifests=pools.yaml`.
manifests: ""
# -- Also use the cluster's NodePools, EC2NodeClasses and NodeOverlays, and write each class's status. Always so in `karpenter` mode.
watchManifests: false
# -- Install the EC2NodeClass CRD, unless the cluster has another's. Helm never deletes it. Unset: true in `karpenter` mode.
installCRD: null
# -- On-demand prices as CSV text, for a VPC that cannot reach the Pricing API.
prices: ""
# -- Negotiated on-demand prices as CSV text. They amend the others.
priceOverrides: ""
# -- `savingsPlans` and `reservedInstances`, as docs/discounts.md describes them.
commitments: {}

# -- Serve the catalog and simulations, and refuse the rest. Every replica then serves.
readOnly: false
# -- Let Create bring its own manifests, and with them any user data and any role that Tenon may pass.
inlineManifests: false
# -- Let simulations and savings read the live cluster. Grants `list` on pods, workloads, budgets and volumes in every namespace.
simulateCluster: false
# -- Terminate instances that never became a Node. They are reported either way. Unset: true, unless `readOnly`.
terminateUnregistered: null
# -- Close a shifted zone. Unset: if the cluster's details come from EKS, and it has zonal shift enabled.
zonalShift: null
# -- How much more a spot pool may cost, to be taken over one that keeps being reclaimed. 0 for never. Unset: 10.
spotMarginPercent: ""
interruptions:
  # -- The SQS queue to poll, by name or URL.
  queue: ""
  # -- Poll EC2 for failed status checks and scheduled events, which needs no queue.
  statusChecks: true
  # -- Hold failed status checks back while more of the instances than this fail them. Unset: 20.
  maxFailingPercent: ""
  # -- Cordon, drain and replace interrupted nodes. Unset: true in `cluster-autoscaler` mode.
  handle: null
disruption:
  # -- Replace and remove node groups' drifted, expired, empty, dear and unhealthy nodes, as their NodePool says.
  # `act`, `report` (only say which would go) or `off`. Unset: `act` in `cluster-autoscaler` mode, else `off`.
  mode: ""
  # -- The least that a step must save, as a percentage of what its old nodes cost.
  minSavingPercent: 5
scheduling:
  # -- `Strict`, or `BestEffort` to lower a minValues that cannot be met. Karpenter's core gets the same, as it does the next two.
  minValuesPolicy: ""
  # -- `Respect`, or `Ignore` to plan without preferred affinities and ScheduleAnyway spreads.
  preferencePolicy: ""
  # -- kube-scheduler's `podTopologySpread.defaultConstraints`, if the cluster sets them. Cluster Autoscaler gets them too.
  schedulerConfig: {}
log:
  # -- debug, info, warning or error.
  level: info
  # -- json or text.
  format: json
# -- More arguments for `tenon serve`, such as `--on-rebalance=cordon`.
extraArgs: []
# -- More environment variables for Tenon's container, such as a proxy's.
extraEnv: []

# -- Pods in `standalone` and `karpenter` mode. One leads and the others stand by. The other modes have one.
replicas: 2
tls:
  # -- Who makes a private CA, the server's certificate and one client's.
  # `cert-manager` renews them. `helm` makes them once, for ten years. `auto`: cert-manager if it is installed.
  issuer: auto
  # -- Use this Secret instead. It holds tls.crt, tls.key, and as ca.crt the CA whose certificates may call.
  existingSecret: ""
  # -- Serve plaintext to whoever can reach the pod. Only for a mesh that authenticates callers itself.
  insecure: false
networkPolicy:
  # -- Make a NetworkPolicy in `standalone` mode.
  enabled: true
  # -- The peers that may reach gRPC. Default: the pods of this namespace. Empty: none.
  clients:
    - podSelector: {}
  # -- The peers that may reach the metrics. Default: every pod. Empty: none.
  scrapers:
    - namespaceSelector: {}
serviceMonitor:
  # -- Make a ServiceMonitor for the Prometheus operator.
  enabled: false
  # -- Its labels, by which a Prometheus selects it.
  labels: {}
prometheusRule:
  # -- Make a PrometheusRule with Tenon's alerts, for the Prometheus operator.
  enabled: false
  # -- Its labels, by which a Prometheus selects it.
  labels: {}
  # -- Alerts to leave out, by name.
  without: []
grafanaDashboard:
  # -- Make a ConfigMap with a dashboard, for Grafana's sidecar.
  enabled: false
  # -- Its labels besides `grafana_dashboard: "1"`, by which the sidecar selects it.
  labels: {}
# -- The label matchers by which alerts and dashboard find this release, such as `app="tenon"`. Default: the ServiceMonitor's.
metricsSelector: ""

clusterAutoscaler:
  image:
    # -- Where you pull Cluster Autoscaler from: the Kubernetes project's repository, or your copy of it.
    repository: cluster-autoscaler
    # -- Default: the first release for the cluster's minor version.
    tag: ""
  # -- Let Tenon choose the group to grow, through the gRPC expander.
  expander: true
  # -- What `tenon node-groups -o priorities` prints, given with --set-file. They come before Tenon's choice.
  # Default, for when Tenon does not answer: GPU groups last, then by NodePool weight, then reserved, spot and on-demand.
  priorities: ""
  # -- More arguments for it. A later flag wins.
  extraArgs: []
  # -- Its container's resources.
  resources:
    requests: {cpu: 100m, memory: 600Mi}
karpenter:
  featureGates:
    # -- Keep the `replicas` of a NodePool that has them.
    staticCapacity: true
    # -- Launch into capacity reservations first.
    reservedCapacity: true
    # -- Replace unhealthy nodes, whatever their pods' disruption budgets say.
    nodeRepair: false
    # -- Replace a spot node with a cheaper spot node.
    spotToSpotConsolidation: false
    # -- Keep room for CapacityBuffers.
    capacityBuffer: false
  # -- The core's other settings by the names of their variables, such as `BATCH_MAX_DURATION: 30s`.
  settings: {}
  # -- Its container's resources.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
sidecar:
  # -- The core's containers in `sidecar` mode. They find Tenon at 127.0.0.1:50051.
  containers: []
  # -- Their volumes.
  volumes: []
  # -- The ClusterRole rules that they need. A pod has one ServiceAccount, so Tenon shares them.
  rules: []

# -- Tenon's resources. The memory limit leaves room for two large simulations, or a plan and a large expander request.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 4Gi}
# -- Annotations for the pods.
podAnnotations: {}
# -- Labels for the pods.
podLabels: {}
# -- The pods' priority. Nothing adds a node for them while they are pending.
priorityClassName: system-cluster-critical
# -- The nodes that they may run on.
nodeSelector:
  kubernetes.io/os: linux
# -- Their tolerations.
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# -- Their affinity. The default keeps Tenon off the nodes that it may itself terminate.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
