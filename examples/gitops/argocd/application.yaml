apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: evals
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/models.git
    targetRevision: main
    path: argocd/app
  destination:
    server: https://kubernetes.default.svc
    namespace: models
  syncPolicy:
    automated: {prune: true}
