# With ApplyOutOfSyncOnly=true, the retry of a failed sync leaves out the suite, and would go on to the next wave.
# Argo CD runs a hook in every try.
apiVersion: batch/v1
kind: Job
metadata:
  name: release-gate
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    argocd.argoproj.io/sync-wave: "2"
spec:
  # Longer than a run, with its wait for GPUs.
  activeDeadlineSeconds: 10800
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels: {sidecar.istio.io/inject: "false"}
    spec:
      restartPolicy: Never
      serviceAccountName: release-gate
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gate
          # The operator's image, which has the command.
          image: registry.example.com/evalplane/operator
          command: [evalplane]
          args: [wait, release, --cluster]
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: release-gate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: release-gate
rules:
  - {apiGroups: [evalplane.dev], resources: [evalsuites], resourceNames: [release], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: release-gate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: release-gate}
subjects:
  - {kind: ServiceAccount, name: release-gate}
