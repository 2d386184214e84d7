# What the Application syncs, wave by wave: the release suite, the hook, the server, and the nightly suite.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: models
resources:
  - ../../evals/production
  - gate.yaml
  - server.yaml
patches:
  - target: {kind: EvalSuite, name: release}
    patch: |
      - {op: add, path: /metadata/annotations, value: {argocd.argoproj.io/sync-wave: "1"}}
  # Last, since it needs the server, and so that a bad night does not hold back the fix.
  - target: {kind: EvalSuite, name: nightly}
    patch: |
      - {op: add, path: /metadata/annotations, value: {argocd.argoproj.io/sync-wave: "4"}}
# The server takes its checkpoint from the suite, so it cannot be given one that was not judged.
replacements:
  - source:
      kind: EvalSuite
      name: release
      fieldPath: spec.template.model.source
      options: {delimiter: "pvc://checkpoints/", index: 1}
    targets:
      - select: {kind: Deployment, name: chat}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[name=weights].subPath"]
