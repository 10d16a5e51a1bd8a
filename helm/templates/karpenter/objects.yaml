{{- /* Helm keeps all of these when it uninstalls, since the nodes would go with them. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" }}
{{- $installs := and (include "tenon.wantsDefinition" .) (not (include "tenon.hasForeignDefinition" .)) }}
{{- if $installs }}
{{- $definition := .Files.Get "definitions/ec2nodeclass.yaml" | fromYaml }}
{{- $_ := set $definition.metadata "annotations" $keep }}
{{ toYaml $definition }}
{{- end }}

{{- if eq .Values.mode "karpenter" }}
{{- range include "tenon.allObjects" . | fromJsonArray }}
{{- if hasPrefix "karpenter." (toString .apiVersion) }}
{{- $given := .metadata | default dict }}
{{- $labels := merge (dict "app.kubernetes.io/managed-by" $.Release.Service) ($given.labels | default dict) }}
{{- $annotations := merge (dict) $keep ($given.annotations | default dict) }}
{{- if and $installs (eq (toString .kind) "EC2NodeClass") (not ($.Capabilities.APIVersions.Has "karpenter.k8s.aws/v1/EC2NodeClass")) }}
{{- /*
Helm refuses a release that holds a kind which is not served yet, but it reads a hook only after the rest is in.
The next upgrade takes the class over, by these annotations. The default delete policy would delete it first.
*/}}
{{- $annotations = merge (dict
  "helm.sh/hook" "post-install,post-upgrade"
  "helm.sh/hook-delete-policy" "hook-failed"
  "meta.helm.sh/release-name" $.Release.Name
  "meta.helm.sh/release-namespace" $.Release.Namespace
) $annotations }}
{{- end }}
{{- $object := set (omit . "status") "metadata" (dict "name" $given.name "labels" $labels "annotations" $annotations) }}
---
{{- /* The metadata comes last, since Helm trims the blank lines that a document ends with. */}}
{{ include "tenon.yaml" (list (omit $object "metadata") (printf "the %s %s" .kind $given.name)) -}}
{{ pick $object "metadata" | toYaml }}
{{- end }}
{{- end }}
{{- end }}
