{{- $text := "# From the values nodePools and nodeClasses.\n" }}
{{- /* Karpenter's core reads objects, and a file would stand in for the object of its name. */}}
{{- $asFiles := ne .Values.mode "karpenter" }}
{{- range $asFiles | ternary (include "tenon.objects" . | fromJsonArray) list }}
{{- $text = printf "%s---\n%s" $text (include "tenon.yaml" (list . (printf "the %s %s" .kind .metadata.name))) }}
{{- end }}
{{- $files := dict "values.yaml" $text }}
{{- with and $asFiles .Values.manifests }}{{ $_ := set $files "manifests.yaml" . }}{{ end }}
{{- with .Values.prices }}{{ $_ := set $files "prices.csv" . }}{{ end }}
{{- with .Values.priceOverrides }}{{ $_ := set $files "price-overrides.csv" . }}{{ end }}
{{- /* With a suffix of .yaml it would be read as a manifest. */}}
{{- with .Values.commitments }}{{ $_ := set $files "commitments" (toYaml .) }}{{ end }}
{{- /* `helm template` prints no notes. */}}
{{- with include "tenon.spotWarning" . }}
# {{ replace "\n" "\n# " . }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{- /* Not last, where Helm would trim the blank lines that a file ends with. */}}
{{ include "tenon.yaml" (list (dict "data" $files) "a file among the values") -}}
{{ include "tenon.metadata" (list . "") }}
