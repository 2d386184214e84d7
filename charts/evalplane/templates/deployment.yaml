{{- $ca := include "evalplane.caConfigMap" . }}
{{- $s3 := .Values.store.s3 }}
{{- $env := include "evalplane.siteEnv" . | fromYaml }}
{{- if $ca }}{{ $_ := set $env "SSL_CERT_FILE" "/etc/evalplane-ca/ca.crt" }}{{ end }}
{{- with $s3.endpoint }}{{ $_ := set $env "AWS_ENDPOINT_URL" . }}{{ end }}
{{- with $s3.region }}{{ $_ := set $env "AWS_REGION" . }}{{ end }}
{{- $replicas := .Values.operator.replicas | default 1 | int }}
{{- if and (gt $replicas 1) (not $s3.url) }}
{{- $name := .Values.store.volume.existingClaim | default (include "evalplane.name" .) }}
{{- if not (include "evalplane.sharedStore" .) }}
{{- fail "operator.replicas: only one node can mount the store. Set store.s3.url, or store.volume.accessMode=ReadWriteMany with a class that has it" }}
{{- end }}
{{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name }}
{{- if not (has "ReadWriteMany" .spec.accessModes) }}
{{- fail (printf "operator.replicas: only one node can mount the claim %s. Copy the store to S3 or to a ReadWriteMany claim" $name) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  # A pod of 0.2.0 takes no Lease, and a volume may have to change nodes. Runners buffer while the collector is away.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "evalplane.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "evalplane.labels" . | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      annotations:
        evalplane.dev/settings-hash: {{ include (print .Template.BasePath "/configmaps.yaml") . | sha256sum | quote }}
        {{- with .Values.operator.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "evalplane.name" . }}
      # A Service named evalplane would otherwise inject EVALPLANE_ variables.
      enableServiceLinks: false
      {{- with .Values.site.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values.operator "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "evalplane.selector" . | nindent 14 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        fsGroupChangePolicy: OnRootMismatch
        {{- if .Values.assignUser }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
      containers:
        - name: operator
          image: {{ include "evalplane.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.site.imagePullPolicy }}
          command: [python, -m, evalplane.controller, /etc/evalplane/settings.yaml]
          {{- with $env }}
          env:
            {{- range $name, $value := . }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          {{- end }}
          {{- with $s3.credentialsSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - {name: collector, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
            - {name: store, containerPort: 8081}
            {{- if include "evalplane.tls" . }}
            - {name: collector-tls, containerPort: 8443}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics{{ include "evalplane.probeScheme" . }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: metrics{{ include "evalplane.probeScheme" . }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics{{ include "evalplane.probeScheme" . }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/evalplane, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $ca }}
            - {name: ca, mountPath: /etc/evalplane-ca, readOnly: true}
            {{- end }}
            {{- if not $s3.url }}
            - {name: store, mountPath: /var/lib/evalplane}
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ include "evalplane.name" . }}
        - name: tmp
          emptyDir: {}
        {{- if $ca }}
        - name: ca
          configMap:
            name: {{ quote $ca }}
            items:
              - {key: {{ quote .Values.site.caBundle.key }}, path: ca.crt}
        {{- end }}
        {{- if not $s3.url }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.volume.existingClaim | default (include "evalplane.name" .) | quote }}
        {{- end }}
