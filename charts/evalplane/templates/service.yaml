apiVersion: v1
kind: Service
metadata:
  {{- include "evalplane.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "evalplane.selector" . | nindent 4 }}
    # The leader puts this label on its own pod, and takes it off the others.
    evalplane.dev/leader: "true"
  ports:
    - {name: collector, port: 8080, targetPort: collector}
    - {name: metrics, port: 9090, targetPort: metrics}
    {{- if include "evalplane.tls" . }}
    - {name: collector-tls, port: 8443, targetPort: collector-tls}
    # By this name the command line knows of TLS. One that does not finds no port, and so sends nothing in plain HTTP.
    - {name: store-tls, port: 8081, targetPort: store}
    {{- else }}
    - {name: store, port: 8081, targetPort: store}
    {{- end }}
