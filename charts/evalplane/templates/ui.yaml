{{- /* The shared page. docs/operate/shared-page.md explains it. */}}
{{- define "evalplane.uiSelector" -}}
app.kubernetes.io/name: evalplane-ui
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* See evalplane.web.shared.settings. */}}
{{- define "evalplane.uiSettings" -}}
url: {{ quote .Values.ui.url }}
oidc: {{ omit .Values.ui.oidc "secretName" | toJson }}
secretsFolder: /etc/evalplane-oidc
sessionLifetime: {{ quote .Values.ui.sessionLifetime }}
watchNamespaces: {{ toJson .Values.watchNamespaces }}
{{- if include "evalplane.tls" . }}
tlsFolder: /etc/evalplane-tls
{{- end }}
{{- end }}

{{- if (.Values.ui).enabled }}
{{- $ui := .Values.ui }}
{{- range $field, $value := dict "url" $ui.url "oidc.issuer" $ui.oidc.issuer "oidc.clientId" $ui.oidc.clientId "oidc.secretName" $ui.oidc.secretName }}
{{- if not $value }}{{ fail (printf "ui.%s: the page needs it, since nobody sees a result without signing in" $field) }}{{ end }}
{{- end }}
{{- $name := printf "%s-ui" (include "evalplane.name" .) }}
{{- $labels := merge (include "evalplane.uiSelector" . | fromYaml) (include "evalplane.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels | toYaml }}
{{- $tls := include "evalplane.tls" . }}
{{- $port := ternary "http" "https" (empty $tls) }}
{{- $ca := include "evalplane.caConfigMap" . }}
{{- $env := include "evalplane.siteEnv" . | fromYaml }}
{{- if $ca }}{{ $_ := set $env "SSL_CERT_FILE" "/etc/evalplane-ca/ca.crt" }}{{ end }}
{{- $_ := set $env "EVALPLANE_OPERATOR" (printf "%s/%s" .Release.Namespace (include "evalplane.name" .)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata | nindent 2 }}
data:
  settings.yaml: |
    {{- include "evalplane.uiSettings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ int64 $ui.replicas }}
  selector:
    matchLabels:
      {{- include "evalplane.uiSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $labels) $ui.podLabels | toYaml | nindent 8 }}
      annotations:
        evalplane.dev/settings-hash: {{ print (include "evalplane.uiSettings" .) .Values.site.caBundle.pem | sha256sum | quote }}
        {{- with $ui.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- with .Values.site.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $ui "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        {{- if .Values.assignUser }}
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
      containers:
        - name: ui
          image: {{ include "evalplane.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.site.imagePullPolicy }}
          command: [python, -m, evalplane.cli.shared_page, /etc/evalplane/settings.yaml]
          env:
            {{- range $variable, $value := $env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: {{ $port }}, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: {{ $port }}{{ include "evalplane.probeScheme" . }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}{{ include "evalplane.probeScheme" . }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            {{- toYaml $ui.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/evalplane, readOnly: true}
            - {name: oidc, mountPath: /etc/evalplane-oidc, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/evalplane-tls, readOnly: true}
            {{- end }}
            {{- if $ca }}
            - {name: ca, mountPath: /etc/evalplane-ca, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}}}
        - {name: oidc, secret: {secretName: {{ quote $ui.oidc.secretName }}}}
        - {name: tmp, emptyDir: {}}
        {{- if $tls }}
        - {name: tls, secret: {secretName: {{ include "evalplane.uiTlsSecret" . | quote }}}}
        {{- end }}
        {{- if $ca }}
        - name: ca
          configMap:
            name: {{ quote $ca }}
            items:
              - {key: {{ quote .Values.site.caBundle.key }}, path: ca.crt}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    {{- include "evalplane.uiSelector" . | nindent 4 }}
  ports:
    - {name: {{ $port }}, port: {{ ternary 80 443 (empty $tls) }}, targetPort: {{ $port }}, appProtocol: {{ $port }}}
{{- if $ui.ingress.enabled }}
{{- $host := (urlParse $ui.url).hostname }}
{{- $backend := ternary dict (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") (empty $tls) }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- $metadata | nindent 2 }}
  annotations: {{ merge (deepCopy $ui.ingress.annotations) $backend | toJson }}
spec:
  {{- with $ui.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https:" $ui.url }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $ui.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: {{ $port }}}}}}
{{- end }}
{{- end }}
