{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "evalplane.metadata" $ | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "evalplane.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ quote .interval }}
      # A score's `namespace` is its run's, not the operator's.
      honorLabels: true
      {{- if include "evalplane.tls" $ }}
      scheme: https
      tlsConfig:
        serverName: {{ include "evalplane.host" $ }}
        ca: {secret: {name: {{ include "evalplane.tlsSecret" $ | quote }}, key: ca.crt}}
      {{- end }}
      {{- if $.Values.metrics.requireLogin }}
      authorization:
        credentials: {name: {{ include "evalplane.name" $ }}-metrics, key: token}
      {{- end }}
{{- end }}
{{- end }}
