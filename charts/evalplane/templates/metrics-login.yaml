{{- /* An account that may read /metrics and do nothing else. The ServiceMonitor sends its token. */}}
{{- define "evalplane.metricsRules" -}}
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}

{{- if .Values.metrics.requireLogin }}
{{- $name := printf "%s-metrics" (include "evalplane.name" .) }}
{{- $metadata := set (include "evalplane.metadata" . | fromYaml) "name" $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}
    # Kubernetes deletes such a Secret if its account is not there yet.
    argocd.argoproj.io/sync-wave: "1"
{{- end }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
{{- include "evalplane.grant" (list . (dict "namespace" "" "name" (print (include "evalplane.clusterName" .) "-metrics") "rules" "evalplane.metricsRules" "subjects" $account)) }}
{{- end }}
