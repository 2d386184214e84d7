# vLLM starts only if its weights passed a gate. See docs/guides/signing.md.
#   kubectl create configmap chat-gate --from-file=gate.pub --from-file=attestation.json
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: verify
          image: registry.example.com/team/evalplane/operator:VERSION
          command: [evalplane, verify, /weights/chat, --key, /gate/gate.pub, --file, /gate/attestation.json]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: weights, mountPath: /weights, readOnly: true}
            - {name: gate, mountPath: /gate}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          args: [/weights/chat, --served-model-name, chat]
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: vllm}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext: *restricted
          volumeMounts:
            - {name: weights, mountPath: /weights, readOnly: true}
      volumes:
        - name: weights
          persistentVolumeClaim: {claimName: checkpoints}
        - name: gate
          configMap: {name: chat-gate}
