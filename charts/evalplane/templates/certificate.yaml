{{- /* No template makes a key: `helm template`, as Argo CD runs it, would make another each time. The operator does. */}}
{{- if include "evalplane.tls" . }}
{{- $issuer := (.Values.tls.certManager).issuerRef | default dict }}
{{- if and $issuer.name .Values.tls.secretName }}
{{- fail "tls: set secretName or certManager.issuerRef, not both" }}
{{- else if $issuer.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "evalplane.tlsSecret" . }}
  commonName: evalplane
  dnsNames: {{ include "evalplane.tlsHosts" . }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
