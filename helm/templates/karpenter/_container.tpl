{{/* The core's feature gates by the names of their values, as a JSON mapping. --reuse-values brings no new default. */}}
{{- define "tenon.karpenter.gates" -}}
{{- $gates := dict "staticCapacity" true "reservedCapacity" true "nodeRepair" false "spotToSpotConsolidation" false "capacityBuffer" false }}
{{- range $name, $on := (.Values.karpenter).featureGates }}{{ $_ := set $gates $name $on }}{{ end }}
{{- toJson $gates }}
{{- end }}

{{- define "tenon.karpenter.container" -}}
{{- $given := .Values.karpenter | default dict }}
{{- $gates := list }}
{{- range $name, $on := include "tenon.karpenter.gates" . | fromJson }}
{{- $gates = printf "%s=%t" (title $name) $on | append $gates }}
{{- end }}
{{- $settings := dict "LOG_LEVEL" (.Values.log.level | replace "warning" "error") }}
{{- range $flag, $value := include "tenon.scheduling" . | fromJson }}
{{- $_ := set $settings ($flag | upper | replace "-" "_") $value }}
{{- end }}
{{- range $name, $value := $given.settings }}
{{- /* Helm reads a number as a float, and would print a large one with an exponent. */}}
{{- $_ := kindIs "string" $value | ternary $value (toJson $value) | set $settings $name }}
{{- end -}}
name: karpenter
image: {{ include "tenon.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [tenon-karpenter]
env:
  - {name: TENON_ADDRESS, value: "127.0.0.1:50051"}
  - {name: FEATURE_GATES, value: {{ join "," $gates | quote }}}
  - {name: LEADER_ELECTION_NAMESPACE, value: {{ .Release.Namespace | quote }}}
  - {name: LEADER_ELECTION_NAME, value: {{ include "tenon.name" . }}-core}
  {{- range $name, $value := $settings }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- if and (($given.resources).limits).memory (not $settings.MEMORY_LIMIT) }}
  - name: MEMORY_LIMIT
    valueFrom: {resourceFieldRef: {resource: limits.memory}}
  {{- end }}
ports:
  - {name: karpenter, containerPort: 8080}
  - {name: core-probes, containerPort: 8081}
{{- /* It listens once Tenon has loaded. */}}
startupProbe:
  httpGet: {path: /healthz, port: core-probes}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: core-probes}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: core-probes}
  periodSeconds: 5
  timeoutSeconds: 5
resources: {{- $given.resources | default dict | toYaml | nindent 2 }}
securityContext: {{- include "tenon.confinement" . | nindent 2 }}
{{- end }}
