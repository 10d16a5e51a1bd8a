{{- if include "tenon.hasStandbys" . }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tenon.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
{{- end }}
