{{- $given := .Values.grafanaDashboard | default dict }}
{{- if $given.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- $top := 0 }}
{{- range $row := (.Files.Get "monitoring/dashboard.yaml" | fromYaml).rows }}
{{- with $row.title }}
{{- $panels = dict "id" (len $panels | add1) "type" "row" "title" . "gridPos" (dict "x" 0 "y" $top "w" 24 "h" 1) | append $panels }}
{{- $top = add1 $top }}
{{- end }}
{{- $type := $row.type | default "timeseries" }}
{{- $isStat := eq $type "stat" }}
{{- $width := len $row.panels | div 24 }}
{{- $height := $isStat | ternary 4 8 }}
{{- range $column, $panel := $row.panels }}
{{- $targets := list }}
{{- range $legend, $query := $panel.queries }}
{{- $targets = dict
  "refId" (len $targets | add 65 | printf "%c")
  "expr" (include "tenon.query" (list $ $query))
  "legendFormat" $legend
  "instant" $isStat
  "range" (not $isStat)
| append $targets }}
{{- end }}
{{- $look := dict "unit" ($panel.unit | default "short") }}
{{- if $isStat }}{{ $_ := set $look "color" (dict "mode" "fixed" "fixedColor" "text") }}{{ end }}
{{- if $panel.stacked }}{{ $_ := set $look "custom" (dict "fillOpacity" 35 "stacking" (dict "mode" "normal")) }}{{ end }}
{{- $panels = dict
  "id" (len $panels | add1)
  "type" $type
  "title" $panel.title
  "gridPos" (dict "x" (mul $column $width) "y" $top "w" $width "h" $height)
  "datasource" $source
  "targets" $targets
  "fieldConfig" (dict "defaults" $look "overrides" list)
| append $panels }}
{{- end }}
{{- $top = add $top $height }}
{{- end }}
{{- $release := printf "%s.%s" (include "tenon.name" .) .Release.Namespace }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenon.name" . }}-grafana
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "tenon.labels" . | fromYaml) (dict "grafana_dashboard" "1") ($given.labels | default dict) | toYaml | nindent 4 }}
data:
  {{ $release }}.json: |
    {{- dict
      "uid" (sha256sum $release | trunc 12 | print "tenon-")
      "title" (printf "Tenon (%s)" $release)
      "tags" (list "tenon")
      "schemaVersion" 39
      "time" (dict "from" "now-24h" "to" "now")
      "refresh" "1m"
      "graphTooltip" 1
      "templating" (dict "list" (list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus")))
      "panels" $panels
    | toPrettyJson | nindent 4 }}
{{- end }}
