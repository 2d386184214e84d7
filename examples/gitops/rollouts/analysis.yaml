# Name this template in a Rollout's analysis step. Argo Rollouts aborts at any exit status but 0: for a failed gate,
# and also for an inconclusive one or a run that failed.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: evalplane
spec:
  args:
    - name: canary-url
  metrics:
    - name: gate
      provider:
        job:
          spec:
            backoffLimit: 0
            # An evicted pod says nothing about the canary, so another takes its place.
            podFailurePolicy:
              rules:
                - action: Ignore
                  onPodConditions: [{type: DisruptionTarget, status: "True"}]
            template:
              spec:
                restartPolicy: Never
                serviceAccountName: canary-gate
                securityContext:
                  runAsNonRoot: true
                  seccompProfile: {type: RuntimeDefault}
                containers:
                  - name: gate
                    # The operator's image, which has the command.
                    image: registry.example.com/evalplane/operator
                    command: [evalplane]
                    args:
                      - run
                      - --cluster
                      - --suite=nightly
                      - --set=model.endpoint.url={{args.canary-url}}
                      - --set=cache=false
                    securityContext:
                      allowPrivilegeEscalation: false
                      capabilities: {drop: [ALL]}
