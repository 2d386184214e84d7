# List this folder under `components` in the Kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.evalplane.dev_EvalRun=health.lua
      - resource.customizations.health.evalplane.dev_EvalSuite=health.lua
      - resource.customizations.health.evalplane.dev_EvalSLO=health.lua
