{{- /* What `evalplane --cluster` needs in order to reach the store. docs/guides/cluster-cli.md explains it. */}}
{{- define "evalplane.reachRules" -}}
- {apiGroups: [""], resources: [services/proxy], verbs: [get, create], resourceNames: ["{{ include "evalplane.storeProxy" . }}"]}
- {apiGroups: [""], resources: [services], verbs: [get], resourceNames: [{{ include "evalplane.name" . }}]}
- {apiGroups: [evalplane.dev], resources: [benchmarks, rubrics], verbs: [get, list]}
{{- end }}

{{- define "evalplane.findRules" -}}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get], resourceNames: [evalruns.evalplane.dev]}
{{- end }}

{{- define "evalplane.borrowedRules" -}}
- {apiGroups: [evalplane.dev], resources: [evalruns], verbs: [get, create, delete]}
{{- end }}

{{- $name := printf "%s-cli" (include "evalplane.name" .) }}
{{- $clusterName := include "evalplane.clusterName" . }}
{{- $users := list }}
{{- range .Values.rbac.commandLineGroups }}
{{- $users = append $users (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" .) }}
{{- end }}
{{- $grants := list (dict "namespace" .Release.Namespace "name" $name "rules" "evalplane.reachRules" "subjects" $users) }}
{{- if .Values.crds.install }}
{{- $grants = append $grants (dict "namespace" "" "name" (print $clusterName "-find") "rules" "evalplane.findRules" "subjects" $users) }}
{{- end }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
{{- /* In the operator's own namespace, these rights make it an administrator of the store. */}}
{{- $own := ternary list (list .Release.Namespace) (empty .Values.watchNamespaces) }}
{{- range concat (include "evalplane.grantedNamespaces" . | fromJsonArray) $own | uniq }}
{{- $grants = append $grants (dict "namespace" . "name" (print $clusterName "-cli") "rules" "evalplane.borrowedRules" "subjects" $account) }}
{{- end }}
# No pod runs as this account. Administrators send the operator a short-lived token of it, in place of their own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "evalplane.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- range $grants }}
{{- include "evalplane.grant" (list $ .) }}
{{- end }}
