{{- /* Whether the ports speak TLS. Values that were kept from 0.2.0 have no `tls`. */}}
{{- define "evalplane.tls" -}}
{{- if (.Values.tls).enabled }}true{{ end }}
{{- end }}

{{- /* The Secret of the operator's own authority, if nothing else issues the certificate. */}}
{{- define "evalplane.authoritySecret" -}}
{{- if not (or .Values.tls.secretName ((.Values.tls.certManager).issuerRef).name) }}{{ include "evalplane.name" . }}-authority{{ end }}
{{- end }}

{{- /* A name for each source, so that a change of source takes over no other's Secret. */}}
{{- define "evalplane.tlsSecret" -}}
{{- $own := include "evalplane.authoritySecret" . | empty | ternary "certificate" "tls" }}
{{- .Values.tls.secretName | default (printf "%s-%s" (include "evalplane.name" .) $own) }}
{{- end }}

{{- define "evalplane.host" -}}
{{ include "evalplane.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- /* The page has a key of its own, unless one Secret is given for both. Empty with no page. */}}
{{- define "evalplane.uiTlsSecret" -}}
{{- if (.Values.ui).enabled }}{{ .Values.tls.secretName | default (print (include "evalplane.tlsSecret" .) "-ui") }}{{ end }}
{{- end }}

{{- define "evalplane.uiHost" -}}
{{ include "evalplane.name" . }}-ui.{{ .Release.Namespace }}.svc
{{- end }}

{{- /* The store's port, as the API server's proxy names it. */}}
{{- define "evalplane.storeProxy" -}}
{{- if include "evalplane.tls" . }}https:{{ include "evalplane.name" . }}:store-tls{{ else }}{{ include "evalplane.name" . }}:store{{ end }}
{{- end }}

{{- define "evalplane.probeScheme" -}}
{{- if include "evalplane.tls" . }}, scheme: HTTPS{{ end }}
{{- end }}
