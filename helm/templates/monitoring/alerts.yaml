{{- $given := .Values.prometheusRule | default dict }}
{{- if $given.enabled }}
{{- $all := (.Files.Get "monitoring/alerts.yaml" | fromYaml).rules }}
{{- $names := list }}
{{- range $all }}{{ $names = append $names .alert }}{{ end }}
{{- range $given.without }}
{{- if not (has . $names) }}{{ fail (printf "prometheusRule.without names %q, which is none of %s" . (join ", " $names)) }}{{ end }}
{{- end }}
{{- /* No replica of a read-only Tenon leads. */}}
{{- $without := .Values.readOnly | ternary "TenonHasNoLeader" "TenonIsDown" | append ($given.without | default list) }}
{{- $rules := list }}
{{- range $all }}
{{- if not (has .alert $without) }}
{{- $_ := set . "expr" (include "tenon.query" (list $ .expr)) }}
{{- /* Aggregation drops the label by which Alertmanager routes. */}}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tenon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "tenon.labels" . | fromYaml) ($given.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    - name: tenon
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
