{{- /* The page reads with its own account, once the API server has said that the viewer may. It impersonates nobody. */}}
{{- define "evalplane.uiReadRules" -}}
- {apiGroups: [evalplane.dev], resources: [evalruns, evalsuites, evalslos, benchmarks, rubrics], verbs: [get, list]}
- {apiGroups: [evalplane.dev], resources: [evalruns], verbs: [label]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}

{{- define "evalplane.uiReviewRules" -}}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}

{{- if (.Values.ui).enabled }}
{{- $name := printf "%s-ui" (include "evalplane.name" .) }}
{{- $clusterName := printf "%s-ui" (include "evalplane.clusterName" .) }}
{{- $grants := list (dict "namespace" .Release.Namespace "name" $name "rules" "evalplane.reachRules") }}
{{- $grants = append $grants (dict "namespace" "" "name" (print $clusterName "-review") "rules" "evalplane.uiReviewRules") }}
{{- range include "evalplane.grantedNamespaces" . | fromJsonArray }}
{{- $grants = append $grants (dict "namespace" . "name" $clusterName "rules" "evalplane.uiReadRules") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- set (include "evalplane.metadata" . | fromYaml) "name" $name | toYaml | nindent 2 }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
{{- range $grants }}
{{- include "evalplane.grant" (list $ (set . "subjects" $account)) }}
{{- end }}
{{- end }}
