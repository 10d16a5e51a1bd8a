apiVersion: v1
kind: Service
{{ include "tenon.metadata" (list . "-metrics") }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {{- include "tenon.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: tenon-metrics}
    {{- if eq .Values.mode "cluster-autoscaler" }}
    - {name: autoscaler, port: 8085, targetPort: autoscaler}
    {{- else if eq .Values.mode "karpenter" }}
    - {name: karpenter, port: 8080, targetPort: karpenter}
    {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tenon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "tenon.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, path: /metrics}
    {{- if eq .Values.mode "cluster-autoscaler" }}
    - {port: autoscaler, path: /metrics}
    {{- else if eq .Values.mode "karpenter" }}
    - {port: karpenter, path: /metrics}
    {{- end }}
{{- end }}
