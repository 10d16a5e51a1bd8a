{{/* `nodePools` and `nodeClasses` as manifests, in a JSON list. */}}
{{- define "tenon.objects" -}}
{{- $items := list }}
{{- range $each := list
  (list "karpenter.sh/v1" "NodePool" .Values.nodePools)
  (list "karpenter.k8s.aws/v1" "EC2NodeClass" .Values.nodeClasses)
}}
{{- range $name, $given := last $each }}
{{- $metadata := merge (dict "name" $name) ($given.metadata | default dict) }}
{{- $items = dict "apiVersion" (first $each) "kind" (index $each 1) "metadata" $metadata "spec" $given.spec | append $items }}
{{- end }}
{{- end }}
{{- toJson $items }}
{{- end }}

{{/* Takes a mapping and what to call it. toYaml hides its failures, so the text is read back. */}}
{{- define "tenon.yaml" -}}
{{- $text := printf "%s\n" (first . | toYaml) }}
{{- if ne (fromYaml $text | toJson) (first . | toJson) }}
{{- fail (printf "%s holds text that Helm cannot write as YAML, such as a control character" (last .)) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* With the objects of `manifests`. The modes that only hand that text to Tenon can do without reading it. */}}
{{- define "tenon.allObjects" -}}
{{- $objects := include "tenon.objects" . | fromJsonArray }}
{{- range regexSplit "(?m)^---([ \\t\\r]|$)" .Values.manifests -1 }}
{{- $document := fromYaml . }}
{{- if and $document.Error (has $.Values.mode (list "cluster-autoscaler" "karpenter")) }}
{{- fail "manifests is not YAML that Helm can read; `tenon validate -f FILE` says where" }}
{{- end }}
{{- $objects = $document.items | default (list $document) | concat $objects }}
{{- end }}
{{- toJson $objects }}
{{- end }}

{{/* Every NodePool, as a JSON list. */}}
{{- define "tenon.pools" -}}
{{- $pools := list }}
{{- range include "tenon.allObjects" . | fromJsonArray }}
{{- if eq (.kind | default "") "NodePool" }}{{ $pools = append $pools . }}{{ end }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{/* Takes a NodePool. "true" unless something rules spot out: with no word on capacity types, spot comes first. */}}
{{- define "tenon.allowsSpot" -}}
{{- $key := "karpenter.sh/capacity-type" }}
{{- $allowed := eq "spot" (get ((((.spec).template).metadata).labels | default dict) $key | default "spot") }}
{{- range (((.spec).template).spec).requirements }}
{{- if eq (toString .key) $key }}
{{- $named := has "spot" (.values | default list) }}
{{- $allowed = and $allowed (get (dict "In" $named "NotIn" (not $named) "Exists" true) (toString .operator)) }}
{{- end }}
{{- end }}
{{- if $allowed }}true{{ end }}
{{- end }}

{{/* Empty unless a spot node could be taken away unseen. */}}
{{- define "tenon.spotWarning" -}}
{{- $elsewhere := list .Values.extraArgs .Values.extraEnv | toJson | regexMatch "--interruption-queue|TENON_INTERRUPTION_QUEUE" }}
{{- if not (or .Values.interruptions.queue $elsewhere .Values.sandbox .Values.readOnly) }}
{{- $names := list }}
{{- range include "tenon.pools" . | fromJsonArray }}
{{- if include "tenon.allowsSpot" . }}{{ $names = (.metadata).name | quote | append $names }}{{ end }}
{{- end }}
{{- with $names -}}
WARNING: interruptions.queue is not set, and these NodePools allow spot: {{ uniq . | join ", " }}.
EC2 will take their nodes away undrained. Name a queue, or require karpenter.sh/capacity-type In [on-demand].
{{- end }}
{{- end }}
{{- end }}
