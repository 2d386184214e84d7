{{- /* With one replica it would either block drains or do nothing. */}}
{{- if gt (.Values.operator.replicas | default 1 | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evalplane.selector" . | nindent 6 }}
{{- end }}
