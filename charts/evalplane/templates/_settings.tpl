{{- /* The operator's configuration file: see evalplane.controller.settings. */}}
{{- define "evalplane.settings" -}}
namespace: {{ .Release.Namespace | quote }}
watchNamespaces: {{ toJson .Values.watchNamespaces }}
{{- with .Values.watchNamespaceSelector }}
{{- if $.Values.watchNamespaces }}
{{- fail "set watchNamespaces or watchNamespaceSelector, not both" }}
{{- end }}
watchNamespaceSelector: {{ toJson . }}
{{- end }}
lease: {{ include "evalplane.name" . }}
{{- with .Values.operator.leaseDuration }}
leaseDuration: {{ quote . }}
{{- end }}
podSelector: app.kubernetes.io/name=evalplane,app.kubernetes.io/instance={{ .Release.Name }}
singleNodeStore: {{ not (include "evalplane.sharedStore" .) }}
store: {{ .Values.store.s3.url | default "/var/lib/evalplane/store" | quote }}
storePatience: {{ .Values.store.patience | quote }}
{{- with .Values.store.retention }}
retention: {{ quote . }}
{{- end }}
{{- if include "evalplane.tls" . }}
collectorUrl: https://{{ include "evalplane.host" . }}:8443
tls:
  secret: {{ include "evalplane.tlsSecret" . | quote }}
  {{- with include "evalplane.authoritySecret" . }}
  authoritySecret: {{ . }}
  hosts: [{{ include "evalplane.host" $ }}]
  {{- with include "evalplane.uiTlsSecret" $ }}
  pageSecret: {{ . }}
  pageHosts: [{{ include "evalplane.uiHost" $ }}]
  {{- end }}
  {{- end }}
{{- else }}
collectorUrl: http://{{ include "evalplane.host" . }}:8080
{{- end }}
{{- if .Values.metrics.requireLogin }}
metricsLogin: true
{{- end }}
{{- if (.Values.ui).enabled }}
pageUrl: {{ quote .Values.ui.url }}
pageAccount: system:serviceaccount:{{ .Release.Namespace }}:{{ include "evalplane.name" . }}-ui
{{- end }}
collectorPort: 8080
readingPort: 8081
metricsPort: 9090
keySecret: {{ include "evalplane.name" . }}-key
images:
  operator: {{ include "evalplane.image" (list . "operator") | quote }}
  vllm: {{ include "evalplane.image" (list . "vllm") | quote }}
  {{- if .Values.images.exporter }}
  exporter: {{ include "evalplane.image" (list . "exporter") | quote }}
  {{- end }}
  runners:
    {{- range $name, $_ := omit .Values.images "operator" "vllm" "exporter" }}
    {{ eq $name "evalkit" | ternary "rtl" $name }}: {{ include "evalplane.image" (list $ $name) | quote }}
    {{- range $runner := eq $name "evalkit" | ternary (list "bfcl" "livecodebench") list }}
    {{- if not (hasKey $.Values.images $runner) }}
    {{ $runner }}: {{ include "evalplane.image" (list $ $name) | quote }}
    {{- end }}
    {{- end }}
    {{- if and (eq $name "judge") (not $.Values.images.safety) }}
    safety: {{ include "evalplane.image" (list $ $name) | quote }}
    {{- end }}
    {{- end }}
  pullPolicy: {{ .Values.site.imagePullPolicy }}
  pullSecrets: {{ toJson .Values.site.imagePullSecrets }}
env:
  {{- include "evalplane.siteEnv" . | nindent 2 }}
{{- if include "evalplane.caConfigMap" . }}
caBundleFile: /etc/evalplane-ca/ca.crt
{{- end }}
{{- with .Values.runs }}
allowedServiceAccounts: {{ toJson .allowedServiceAccounts }}
allowedServerImages: {{ toJson .allowedServerImages }}
allowCode: {{ .allowCode }}
allowUnsandboxed: {{ .allowUnsandboxed }}
allowedRunnerImages: {{ toJson .allowedRunnerImages }}
maxConcurrentRuns: {{ int64 .maxConcurrentRuns }}
gpuResource: {{ quote .gpuResource }}
resources: {{ toJson .resources }}
{{- with .pods }}
pods: {{ toJson . }}
{{- end }}
{{- if hasKey . "allowedPodKeys" }}
allowedPodKeys: {{ toJson .allowedPodKeys }}
{{- end }}
{{- with .judge }}
judge: {{ toJson . }}
{{- end }}
{{- with .defaultQueue }}
defaultQueue: {{ quote . }}
{{- end }}
{{- if .dataMirror.claim }}
dataMirror:
  claim: {{ quote .dataMirror.claim }}
  {{- with .dataMirror.subPath }}
  subPath: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
{{- with .Values.limits }}
limits: {{ toJson . }}
{{- end }}
networkPolicies: {{ .Values.networkPolicy.enabled }}
assignUser: {{ .Values.assignUser }}
maxScoreSeries: {{ int64 .Values.metrics.maxScoreSeries }}
{{- if hasKey .Values.metrics "maxSeries" }}
maxSeries: {{ int64 .Values.metrics.maxSeries }}
{{- end }}
logLevel: {{ .Values.operator.logLevel }}
{{- end }}
