{{- include "tenon.check" . }}
{{- $standbys := include "tenon.hasStandbys" . | empty | not }}
{{- $others := list }}
{{- if eq .Values.mode "cluster-autoscaler" }}
{{- $others = include "tenon.autoscaler.container" . | fromYaml | list }}
{{- else if eq .Values.mode "karpenter" }}
{{- $others = include "tenon.karpenter.container" . | fromYaml | list }}
{{- end }}
{{- range .Values.sidecar.containers }}
{{- $others = mergeOverwrite (dict "securityContext" (include "tenon.confinement" $ | fromYaml)) . | append $others }}
{{- end }}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "tenon" }}
{{- with $others }}
{{- /* EKS would otherwise hand Tenon's IAM role to every container. */}}
{{- $names := list }}
{{- range . }}{{ $names = append $names .name }}{{ end }}
{{- $_ := set $annotations "eks.amazonaws.com/skip-containers" (join "," $names) }}
{{- end }}
{{- with .Values.prices }}
{{- /* Unlike the manifests, prices are read once. */}}
{{- $_ := set $annotations "checksum/prices" (sha256sum .) }}
{{- end }}
{{- if or .Values.priceOverrides .Values.commitments }}
{{- $_ := set $annotations "checksum/discounts" (list .Values.priceOverrides .Values.commitments | toJson | sha256sum) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "tenon.metadata" (list . "") }}
spec:
  replicas: {{ $standbys | ternary .Values.replicas 1 }}
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "tenon.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "tenon.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ or (include "tenon.usesKubernetes" .) .Values.sidecar.rules | empty | not }}
      {{- /* A Service named tenon would put TENON_* variables into the environment, which Tenon reads. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - {{ include "tenon.container" . | indent 10 | trim }}
        {{- with $others }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: tenon-manifests
          configMap: {name: {{ include "tenon.name" . }}}
        - name: tenon-tmp
          emptyDir: {sizeLimit: 64Mi}
        {{- if include "tenon.usesTls" . }}
        - name: tenon-tls
          secret:
            secretName: {{ .Values.tls.existingSecret | default (printf "%s-tls" (include "tenon.name" .)) | quote }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if eq .Values.mode "cluster-autoscaler" }}
        - name: cloud-config
          configMap: {name: {{ include "tenon.name" . }}-cloud-config}
        {{- end }}
        {{- if include "tenon.expands" . }}
        {{- range list "expander-cert" "expander-key" }}
        - name: {{ . }}
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- end }}
        {{- end }}
        {{- with .Values.sidecar.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if $standbys }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "tenon.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" | toYaml | nindent 6 }}
