# What the gate guards. Put your own server here, and keep its wave.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  annotations:
    argocd.argoproj.io/sync-wave: "3"
spec:
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 2000
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          args: [/weights, --served-model-name, chat]
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: vllm}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: weights, mountPath: /weights, readOnly: true, subPath: set-by-kustomization}
      volumes:
        - name: weights
          persistentVolumeClaim: {claimName: checkpoints, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector: {app: chat}
  ports:
    - {port: 8000}
