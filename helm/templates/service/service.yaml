{{- if eq .Values.mode "standalone" }}
apiVersion: v1
kind: Service
{{ include "tenon.metadata" (list . "") }}
spec:
  selector: {{- include "tenon.selector" . | nindent 4 }}
    {{- if not .Values.readOnly }}
    tenon.sh/leader: {{ include "tenon.name" . }}
    {{- end }}
  ports:
    {{- /* To a mesh or a gateway, `grpc` would mean plaintext. */}}
    - {name: {{ .Values.tls.insecure | ternary "grpc" "tls-grpc" }}, port: 50051, targetPort: grpc}
{{- end }}
