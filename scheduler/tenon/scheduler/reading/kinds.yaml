# Where each kind keeps its replicas and its pod template. docs/workloads.md describes the form.

- kind: CronJob
  group: batch
  owns: [Job]
  stoppedIf: {spec.suspend: ["true"]}
  pods:
    - at: spec.jobTemplate.spec
      replicas: parallelism
      maxReplicas: completions
      template: template

- kind: ReplicationController
  pods:
    - {at: spec, replicas: replicas, template: template}

- kind: Rollout
  group: argoproj.io
  owns: [ReplicaSet]
  pods:
    - {at: spec, replicas: replicas, template: template}

- kind: Prometheus
  group: monitoring.coreos.com
  pods:
    - &monitoring
      name: prometheus-{name}
      at: spec
      replicas: replicas
      times: shards
      podFields: .
      container: prometheus
      resources: resources
      podLabels: podMetadata.labels
      claim: storage.volumeClaimTemplate
      labels:
        app.kubernetes.io/name: prometheus
        app.kubernetes.io/instance: "{name}"
        prometheus: "{name}"

- kind: Alertmanager
  group: monitoring.coreos.com
  pods:
    - <<: *monitoring
      name: alertmanager-{name}
      container: alertmanager
      labels:
        app.kubernetes.io/name: alertmanager
        app.kubernetes.io/instance: "{name}"
        alertmanager: "{name}"

- kind: SparkApplication
  group: sparkoperator.k8s.io
  stoppedIf:
    spec.suspend: ["true"]
    status.applicationState.state: [COMPLETED, FAILED]
  pods: &spark
    - name: "{name}-driver"
      at: spec.driver
      template: template
      labels: {sparkoperator.k8s.io/app-name: "{name}", spark-role: driver}
    - name: "{name}-exec"
      at: spec.executor
      replicas: instances
      maxReplicas: maxExecutors
      autoscaledIf: spec.dynamicAllocation.enabled
      template: template
      labels: {sparkoperator.k8s.io/app-name: "{name}", spark-role: executor}

- kind: ScheduledSparkApplication
  group: sparkoperator.k8s.io
  owns: [SparkApplication]
  stoppedIf: {spec.suspend: ["true"]}
  pods: *spark

- kind: RayCluster
  group: ray.io
  stoppedIf: {spec.suspend: ["true"]}
  pods:
    - &head
      name: "{name}-head"
      at: spec.headGroupSpec
      template: template
      labels: {ray.io/cluster: "{name}", ray.io/node-type: head}
    - &workers
      name: "{name}-{.groupName}-worker"
      at: spec.workerGroupSpecs
      replicas: replicas
      defaultReplicas: 0
      minReplicas: minReplicas
      maxReplicas: maxReplicas
      autoscaledIf: spec.enableInTreeAutoscaling
      times: numOfHosts
      stoppedIf: {suspend: ["true"]}
      template: template
      labels: {ray.io/cluster: "{name}", ray.io/node-type: worker, ray.io/group: "{.groupName}"}

- kind: RayJob
  group: ray.io
  owns: [RayCluster]
  stoppedIf:
    spec.suspend: ["true"]
    status.jobDeploymentStatus: [Complete, Failed]
  pods:
    - {<<: *head, at: spec.rayClusterSpec.headGroupSpec}
    - <<: *workers
      at: spec.rayClusterSpec.workerGroupSpecs
      autoscaledIf: spec.rayClusterSpec.enableInTreeAutoscaling
    - {name: "{name}-submitter", at: spec.submitterPodTemplate, template: .}

- kind: RayService
  group: ray.io
  owns: [RayCluster]
  pods:
    - {<<: *head, at: spec.rayClusterConfig.headGroupSpec}
    - <<: *workers
      at: spec.rayClusterConfig.workerGroupSpecs
      autoscaledIf: spec.rayClusterConfig.enableInTreeAutoscaling

- kind: Kafka
  group: kafka.strimzi.io
  pods:
    - &strimzi
      name: "{name}-kafka"
      at: spec.kafka
      replicas: replicas
      defaultReplicas: 0
      podFields: template.pod
      resources: resources
      podLabels: template.pod.metadata.labels
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-kafka"}
    - <<: *strimzi
      name: "{name}-zookeeper"
      at: spec.zookeeper
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-zookeeper"}
    - <<: *strimzi
      name: "{name}-entity-operator"
      at: spec.entityOperator
      defaultReplicas: 1
      resources: [topicOperator.resources, userOperator.resources]
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-entity-operator"}
    - <<: *strimzi
      name: "{name}-cruise-control"
      at: spec.cruiseControl
      defaultReplicas: 1
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-cruise-control"}
    - <<: *strimzi
      name: "{name}-kafka-exporter"
      at: spec.kafkaExporter
      defaultReplicas: 1
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-kafka-exporter"}

- kind: KafkaNodePool
  group: kafka.strimzi.io
  pods:
    - <<: *strimzi
      name: "{.cluster}-{name}"
      at: spec
      labels:
        strimzi.io/cluster: "{.cluster}"
        strimzi.io/name: "{.cluster}-kafka"
        strimzi.io/pool-name: "{name}"

- kind: KafkaConnect
  group: kafka.strimzi.io
  pods:
    - <<: *strimzi
      name: "{name}-connect"
      at: spec
      defaultReplicas: 3
      labels: {strimzi.io/cluster: "{name}", strimzi.io/name: "{name}-connect"}

- kind: JobSet
  group: jobset.x-k8s.io
  stoppedIf:
    spec.suspend: ["true"]
    status.terminalState: [Completed, Failed]
  pods:
    - name: "{name}-{.name}"
      at: spec.replicatedJobs
      replicas: template.spec.parallelism
      maxReplicas: template.spec.completions
      times: replicas
      template: template.spec.template
      labels:
        jobset.sigs.k8s.io/jobset-name: "{name}"
        jobset.sigs.k8s.io/replicatedjob-name: "{.name}"

- kind: LeaderWorkerSet
  group: leaderworkerset.x-k8s.io
  pods:
    - at: spec
      replicas: replicas
      template: [leaderWorkerTemplate.leaderTemplate, leaderWorkerTemplate.workerTemplate]
      labels: {leaderworkerset.sigs.k8s.io/name: "{name}", leaderworkerset.sigs.k8s.io/worker-index: "0"}
    - name: "{name}-worker"
      at: spec
      replicas: replicas
      times: leaderWorkerTemplate.size - 1
      template: leaderWorkerTemplate.workerTemplate
      labels: {leaderworkerset.sigs.k8s.io/name: "{name}"}
