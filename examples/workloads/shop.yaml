# A small shop: tenon simulate --sandbox -f examples/pools -f examples/workloads/shop.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 12
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      # Evenly over the zones, each revision by itself.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: storefront}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: storefront
          image: example.com/shop/storefront:1.4
          resources:
            requests: {cpu: 500m, memory: 768Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 6
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      # Never two on one node.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: checkout}
      initContainers:
        - name: proxy
          image: example.com/shop/proxy:2.0
          restartPolicy: Always
          resources:
            requests: {cpu: 100m, memory: 128Mi}
      containers:
        - name: checkout
          image: example.com/shop/checkout:3.1
          resources:
            requests: {cpu: 750m, memory: 1Gi}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
# kube-scheduler then places the database first, before smaller pods can take its room.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: database}
value: 1000
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database, namespace: shop}
spec:
  replicas: 3
  serviceName: database
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      # One in each zone, and not on spot.
      priorityClassName: database
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app: database}
      containers:
        - name: database
          image: example.com/shop/database:17
          resources:
            requests: {cpu: 2, memory: 12Gi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: gp3
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: thumbnails, namespace: shop}
spec:
  parallelism: 16
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: thumbnails
          image: example.com/shop/thumbnails:1.0
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: logs
          image: example.com/logs:4.2
          resources:
            requests: {cpu: 100m, memory: 200Mi}
