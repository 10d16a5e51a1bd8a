{{/* A query with the release's label matchers in it. Takes the root and the query. */}}
{{- define "tenon.query" -}}
{{- $root := first . }}
{{- $scraped := printf `namespace="%s", job="%s-metrics"` $root.Release.Namespace (include "tenon.name" $root) }}
{{- last . | replace "SELECTOR" ($root.Values.metricsSelector | default $scraped) }}
{{- end }}
