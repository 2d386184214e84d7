{{- /* What the operator does where runs are. It can read no Secret there: the kubelet hands them to pods. */}}
{{- define "evalplane.runRules" -}}
- {apiGroups: [evalplane.dev], resources: [evalruns], verbs: [get, list, watch, create, delete]}
- {apiGroups: [evalplane.dev], resources: [evalsuites, evalslos], verbs: [list, watch]}
- {apiGroups: [evalplane.dev], resources: [evalruns/status, evalsuites/status, evalslos/status], verbs: [patch]}
- {apiGroups: [evalplane.dev], resources: [benchmarks, rubrics], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [namespaces], verbs: [{{ if .Values.watchNamespaces }}get{{ else }}list{{ end }}]}
{{- if .Values.networkPolicy.enabled }}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete]}
{{- end }}
{{- end }}

{{- /* In its own namespace it keeps the built-in Benchmarks and the key that signs run tokens, and elects its leader. */}}
{{- define "evalplane.ownRules" -}}
- {apiGroups: [evalplane.dev], resources: [benchmarks], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [evalplane.dev], resources: [rubrics], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ include "evalplane.name" . }}-key]}
{{- if include "evalplane.tls" . }}
{{- $authority := include "evalplane.authoritySecret" . }}
{{- $page := and $authority (include "evalplane.uiTlsSecret" .) }}
- {apiGroups: [""], resources: [secrets], verbs: [get{{ if $authority }}, update{{ end }}], resourceNames: {{ list (include "evalplane.tlsSecret" .) $authority $page | compact | toJson }}}
{{- end }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{ include "evalplane.name" . }}]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
{{- end }}

{{- $grants := list (dict "namespace" .Release.Namespace "name" (include "evalplane.name" .) "rules" "evalplane.ownRules") }}
{{- range include "evalplane.grantedNamespaces" . | fromJsonArray }}
{{- $grants = append $grants (dict "namespace" . "name" (include "evalplane.clusterName" $) "rules" "evalplane.runRules") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
  {{- with .Values.operator.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $account := list (dict "kind" "ServiceAccount" "name" (include "evalplane.name" .) "namespace" .Release.Namespace) }}
{{- range $grants }}
{{- include "evalplane.grant" (list $ (set . "subjects" $account)) }}
{{- end }}
