{{- define "tenon.autoscaler.container" -}}
{{- $given := .Values.clusterAutoscaler }}
{{- $version := .Capabilities.KubeVersion.Version | regexFind "[0-9]+\\.[0-9]+" | printf "v%s.0" }}
{{- $taints := list }}
{{- range include "tenon.pools" . | fromJsonArray }}
{{- range dig "spec" "template" "spec" "startupTaints" list . }}{{ $taints = append $taints .key }}{{ end }}
{{- end -}}
name: cluster-autoscaler
image: {{ printf "%s:%s" $given.image.repository ($given.image.tag | default $version) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/cluster-autoscaler]
args:
  - --cloud-provider=externalgrpc
  - --cloud-config=/etc/cluster-autoscaler/cloud-config.yaml
  {{- if (((.Values.scheduling).schedulerConfig).podTopologySpread).defaultConstraints }}
  - --scheduler-config-file=/etc/cluster-autoscaler/scheduler.yaml
  {{- end }}
  - --namespace={{ .Release.Namespace }}
  {{- /* Names of its own, so that it can run beside an autoscaler of Auto Scaling groups. */}}
  - --leader-elect-resource-name={{ include "tenon.name" . }}-autoscaler
  - --status-config-map-name={{ include "tenon.name" . }}-autoscaler-status
  {{- if include "tenon.expands" . }}
  - --expander={{ $given.priorities | empty | ternary "grpc,priority" "priority,grpc" }},least-waste
  - --grpc-expander-url=127.0.0.1:50052
  - --grpc-expander-cert=/var/run/tenon/expander/tls.crt
  {{- else }}
  - --expander=priority,least-waste
  {{- end }}
  - --balance-similar-node-groups
  - --balancing-label=tenon.sh/node-shape
  - --balancing-label=karpenter.sh/nodepool
  - --balancing-label=karpenter.sh/capacity-type
  - --node-info-cache-expire-time=10m
  - --status-taint=tenon.sh/interrupted
  - --status-taint=tenon.sh/disrupting
  {{- range $taints | uniq | sortAlpha }}
  - {{ printf "--startup-taint=%s" . | quote }}
  {{- end }}
  {{- with $given.extraArgs }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - {name: autoscaler, containerPort: 8085}
livenessProbe:
  httpGet: {path: /health-check, port: autoscaler}
  timeoutSeconds: 5
  failureThreshold: 6
resources: {{- toYaml $given.resources | nindent 2 }}
securityContext: {{- include "tenon.confinement" . | nindent 2 }}
volumeMounts:
  - {name: cloud-config, mountPath: /etc/cluster-autoscaler, readOnly: true}
  {{- if include "tenon.expands" . }}
  - {name: expander-cert, mountPath: /var/run/tenon/expander, readOnly: true}
  {{- end }}
{{- end }}
