{{- if eq .Values.mode "cluster-autoscaler" }}
{{- /* A group that no pattern matches would never be chosen. */}}
{{- /* A shape without devices: only a GPU's memory puts a bare number after a dot. */}}
{{- $plain := `[^_.]+(\.[0-9]*[a-z][^_.]*)?_` }}
{{- $priorities := dict "0" (list ".*") "10000" (list (print "^[^_]+_[^_]+_" $plain)) }}
{{- range $pool := include "tenon.pools" . | fromJsonArray }}
{{- range $rank, $capacityType := list "on-demand" "spot" "reserved" }}
{{- range $floor, $shape := dict "0" "" "10000" $plain }}
{{- $priority := dig "spec" "weight" 0 $pool | int | mul 10 | add $floor $rank 1 | toString }}
{{- $pattern := printf "^%s_%s_%s" (regexQuoteMeta $pool.metadata.name) $capacityType $shape }}
{{- $_ := set $priorities $priority (append (get $priorities $priority | default list) $pattern) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "tenon.metadata" (list . "-cloud-config") }}
data:
  cloud-config.yaml: |
    address: 127.0.0.1:50051
  {{- with (((.Values.scheduling).schedulerConfig).podTopologySpread).defaultConstraints }}
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
      - pluginConfig:
          - name: PodTopologySpread
            args: {defaultingType: List, defaultConstraints: {{ toJson . }}}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tenon.labels" . | nindent 4 }}
data:
  {{- with .Values.clusterAutoscaler.priorities }}
  {{- $problem := "clusterAutoscaler.priorities must be the ConfigMap that `tenon node-groups -o priorities` prints" }}
  priorities: {{ fromYaml . | dig "data" "priorities" "" | required $problem | toJson }}
  {{- else }}
  priorities: |
    {{- /* Key by key, since toYaml would quote the numbers. */}}
    {{- range $priority, $patterns := $priorities }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
  {{- end }}
{{- end }}
