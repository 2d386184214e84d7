{{- /* Values that an upgrade reuses from an older release have no `alerts`. */}}
{{- with $alerts := .Values.alerts }}
{{- if .prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "evalplane.metadata" $ | fromYaml) (dict "labels" .prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  groups:
    - name: evalplane
      rules:
        {{- range $rule := include "evalplane.alerts" $ | fromYamlArray }}
        {{- with get $alerts.rules .name }}
        {{- if .enabled }}
        - alert: Evalplane{{ $rule.name }}
          expr: |-
            {{- $rule.expr | replace "{}" "" | nindent 12 }}
          {{- with .for }}
          for: {{ . }}
          {{- end }}
          keep_firing_for: {{ $alerts.keepFiringFor }}
          labels:
            owner: {{ printf "{{ or $labels.owner %q }}" (.owner | default $alerts.owner) | toYaml }}
            severity: {{ printf "{{ or $labels.severity %q }}" .severity | toYaml }}
            {{- range $name, $value := $alerts.labels }}
            {{ quote $name }}: {{ quote $value }}
            {{- end }}
          annotations:
            summary: {{ $rule.summary }}
            description: >-
              {{ $rule.description | replace "[[" "{{" | replace "]]" "}}" }}
            runbook_url: {{ printf "%s#evalplane%s" $alerts.runbookUrl (lower $rule.name) | quote }}
            {{- if ($.Values.ui).enabled }}
            {{- /* An alert about the operator has the operator's namespace, or none. */}}
            {{- $path := printf "{{ if and $labels.namespace (ne $labels.namespace %q) }}namespaces/{{ $labels.namespace }}/{{ end }}" $.Release.Namespace }}
            page_url: {{ printf "%s/%s" (trimSuffix "/" $.Values.ui.url) $path | quote }}
            {{- end }}
        {{- end }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
