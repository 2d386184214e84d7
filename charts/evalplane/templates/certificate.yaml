{{- /* No template makes a key: `helm template`, as Argo CD runs it, would make another each time. The operator does. */}}
{{- if include "evalplane.tls" . }}
{{- $issuer := (.Values.tls.certManager).issuerRef | default dict }}
{{- if and $issuer.name .Values.tls.secretName }}
{{- fail "tls: set secretName or certManager.issuerRef, not both" }}
{{- else if $issuer.name }}
{{- $certificates := list (dict "suffix" "" "secret" (include "evalplane.tlsSecret" .) "host" (include "evalplane.host" .)) }}
{{- with include "evalplane.uiTlsSecret" . }}
{{- $certificates = append $certificates (dict "suffix" "-ui" "secret" . "host" (include "evalplane.uiHost" $)) }}
{{- end }}
{{- range $certificates }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- set (include "evalplane.metadata" $ | fromYaml) "name" (print (include "evalplane.name" $) .suffix) | toYaml | nindent 2 }}
spec:
  secretName: {{ .secret }}
  commonName: evalplane{{ .suffix }}
  dnsNames: [{{ .host }}]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
{{- end }}
