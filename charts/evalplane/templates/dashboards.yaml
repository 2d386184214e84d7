{{- with .Values.dashboards }}
{{- if .enabled }}
{{- $given := . }}
{{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evalplane.name" $ }}-dashboard-{{ base $path | trimPrefix "evalplane-" | trimSuffix ".json" }}
  namespace: {{ $given.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "evalplane.labels" $ | fromYaml) ($given.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
  {{- with $given.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
