{{- with .Values.store }}
{{- if and (not .s3.url) (or .s3.endpoint .s3.region .s3.credentialsSecret) }}
{{- fail "store.s3: set url too, as s3://bucket/prefix" }}
{{- else if and .s3.url .volume.existingClaim }}
{{- fail "store: set s3.url or volume.existingClaim, not both" }}
{{- else if not (or .s3.url .volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "evalplane.metadata" $ | nindent 2 }}
  annotations:
    {{- include "evalplane.keep" $ | nindent 4 }}
spec:
  accessModes: [{{ .volume.accessMode | default "ReadWriteOnce" }}]
  {{- with .volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .volume.size }}
{{- end }}
{{- end }}
