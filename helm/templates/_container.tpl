{{- define "tenon.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "tenon.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "tenon.container" -}}
{{- $standalone := eq .Values.mode "standalone" -}}
name: tenon
image: {{ include "tenon.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  - serve
  {{- include "tenon.sharedArguments" . | fromJsonArray | toYaml | nindent 2 }}
  {{- if include "tenon.usesTls" . }}
  - --listen=:50051
  - --tls-cert=/etc/tenon/tls/tls.crt
  - --tls-key=/etc/tenon/tls/tls.key
  - --tls-client-ca=/etc/tenon/tls/ca.crt
  {{- else if $standalone }}
  - --listen=:50051
  - --insecure
  {{- else }}
  - --listen=127.0.0.1:50051
  - --no-warm-worker
  {{- end }}
  {{- if include "tenon.expands" . }}
  - --expander-listen=127.0.0.1:50052
  - --expander-cert=/var/run/tenon/expander/tls.crt
  - --expander-key=/var/run/tenon/private/tls.key
  {{- end }}
  {{- if not .Values.inlineManifests }}
  - --no-inline-manifests
  {{- end }}
  {{- if not .Values.readOnly }}
  {{- /* With one replica too: an evicted pod's successor starts while it still runs. */}}
  - --lease={{ .Release.Namespace }}/{{ include "tenon.name" . }}
  {{- if $standalone }}
  - --pod-name=$(POD_NAME)
  {{- end }}
  {{- end }}
  - --metrics-listen=:9464
  - --log-level={{ .Values.log.level }}
  - --log-format={{ .Values.log.format }}
  {{- with .Values.extraArgs }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  {{- with .Values.region }}
  - {name: AWS_REGION, value: {{ quote . }}}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  {{- if $standalone }}
  - {name: grpc, containerPort: 50051}
  {{- end }}
  - {name: tenon-metrics, containerPort: 9464}
{{- if include "tenon.expands" . }}
{{- /* Cluster Autoscaler exits without the certificate. The kubelet starts it only once this hook has ended. */}}
lifecycle:
  postStart:
    exec:
      command:
        - python
        - -c
        - |
          import os, sys, time
          for _ in range(300):
              if not os.path.exists(sys.argv[1]):
                  time.sleep(0.1)
        - /var/run/tenon/expander/tls.crt
{{- end }}
startupProbe:
  httpGet: {path: /healthz, port: tenon-metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: tenon-metrics}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: tenon-metrics}
  periodSeconds: 5
  timeoutSeconds: 5
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext: {{- include "tenon.confinement" . | nindent 2 }}
volumeMounts:
  {{- /* No subPath: the kubelet would not update the files. */}}
  - {name: tenon-manifests, mountPath: /etc/tenon/manifests, readOnly: true}
  {{- if include "tenon.usesTls" . }}
  - {name: tenon-tls, mountPath: /etc/tenon/tls, readOnly: true}
  {{- end }}
  {{- if include "tenon.expands" . }}
  - {name: expander-cert, mountPath: /var/run/tenon/expander}
  - {name: expander-key, mountPath: /var/run/tenon/private}
  {{- end }}
  - {name: tenon-tmp, mountPath: /tmp}
{{- end }}
