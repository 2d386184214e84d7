{{- define "evalplane.name" -}}
{{- $name := .Release.Name | replace "." "-" }}
{{- ternary $name (printf "%s-evalplane" $name) (contains "evalplane" $name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- /* For objects outside this namespace, where two releases of one name must not clash. */}}
{{- define "evalplane.clusterName" -}}
{{ include "evalplane.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "evalplane.selector" -}}
app.kubernetes.io/name: evalplane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "evalplane.labels" -}}
{{ include "evalplane.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "evalplane.metadata" -}}
name: {{ include "evalplane.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "evalplane.labels" . | nindent 2 }}
{{- end }}

{{- /* Takes the root and a key of `images`. */}}
{{- define "evalplane.image" -}}
{{- $root := first . }}
{{- $image := get $root.Values.images (last .) }}
{{- $registry := $root.Values.site.registry | default $image.registry | default "" | trimSuffix "/" }}
{{- list $registry $image.repository | compact | join "/" }}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default $root.Chart.AppVersion }}{{ end }}
{{- end }}

{{- /* The variables of every container, as a mapping. Programs differ on which case of the proxy's they read. */}}
{{- define "evalplane.siteEnv" -}}
{{- $site := .Values.site }}
{{- $env := dict }}
{{- if or $site.proxy.http $site.proxy.https }}
{{- $direct := concat (list "localhost" "127.0.0.1" ".svc" ".cluster.local" "$(KUBERNETES_SERVICE_HOST)") $site.proxy.noProxy }}
{{- range $name, $value := dict "HTTP_PROXY" $site.proxy.http "HTTPS_PROXY" $site.proxy.https "NO_PROXY" (join "," $direct) }}
{{- if $value }}
{{- $env = merge $env (dict $name $value (lower $name) $value) }}
{{- end }}
{{- end }}
{{- end }}
{{- with $site.hubMirror }}
{{- $_ := set $env "HF_ENDPOINT" . }}
{{- end }}
{{- range $name, $value := $site.env }}
{{- $_ := set $env $name $value }}
{{- end }}
{{- toYaml $env }}
{{- end }}

{{- define "evalplane.caConfigMap" -}}
{{- if .Values.site.caBundle.pem }}{{ include "evalplane.name" . }}-ca{{ else }}{{ .Values.site.caBundle.configMap }}{{ end }}
{{- end }}

{{- /* Not empty if pods on several nodes can use the store. */}}
{{- define "evalplane.sharedStore" -}}
{{- if or .Values.store.s3.url (eq (.Values.store.volume.accessMode | default "") "ReadWriteMany") }}true{{ end }}
{{- end }}

{{- /*
The namespaces that get a Role, as JSON: those of watchNamespaces, or "" for the whole cluster. An upgrade passes over
one that has been deleted. `helm template` can look nothing up, and passes over none.
*/}}
{{- define "evalplane.grantedNamespaces" -}}
{{- $granted := .Values.watchNamespaces | default (list "") }}
{{- if and .Values.watchNamespaces .Release.IsUpgrade (lookup "v1" "ServiceAccount" .Release.Namespace (include "evalplane.name" .)) }}
{{- range .Values.watchNamespaces }}
{{- if ne (lookup "v1" "Namespace" "" . | dig "status" "phase" "") "Active" }}
{{- $granted = without $granted . }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $granted }}
{{- end }}

{{- /* Annotations for what must outlive the release. */}}
{{- define "evalplane.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}

{{- /* A role and its binding. Takes the root, and a name, subjects, a template of rules and a namespace or "". */}}
{{- define "evalplane.grant" -}}
{{- $root := first . }}
{{- $grant := last . }}
{{- $kind := ternary "ClusterRole" "Role" (empty $grant.namespace) }}
{{- $metadata := dict "name" $grant.name "labels" (include "evalplane.labels" $root | fromYaml) }}
{{- with $grant.namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include $grant.rules $root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $grant.name }}}
subjects: {{ toJson $grant.subjects }}
{{- end }}
