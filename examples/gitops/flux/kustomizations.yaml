apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: evals
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./evals/production
  interval: 10m
  prune: true
  # Only the release suite: the nightly one needs the server that this holds back.
  healthChecks:
    - {apiVersion: evalplane.dev/v1alpha1, kind: EvalSuite, name: release, namespace: models}
  # Longer than a run, with its wait for GPUs. A new commit waits as long, unless kustomize-controller has
  # --feature-gates=CancelHealthCheckOnNewRevision=true.
  timeout: 3h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: serving
  namespace: flux-system
spec:
  dependsOn:
    - name: evals
  # The same source as above. With another, an old verdict would let a new model through.
  sourceRef: {kind: GitRepository, name: flux-system}
  # Your own manifests for serving the model.
  path: ./serving
  interval: 10m
  prune: true
