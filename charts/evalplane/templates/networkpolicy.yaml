{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalplane.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 8080}
        {{- if include "evalplane.tls" . }}
        - {protocol: TCP, port: 8443}
        {{- end }}
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: evalplane
          {{- with .Values.watchNamespaces }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
          {{- else }}
          namespaceSelector: {{ .Values.watchNamespaceSelector | default dict | toJson }}
          {{- end }}
    # The API server's proxy is no pod, and its address differs by cluster. Each call to this port is authorised.
    - ports:
        - {protocol: TCP, port: 8081}
    - ports:
        - {protocol: TCP, port: 9090}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
