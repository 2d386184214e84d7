# scripts/build-images prints this section. The defaults name images that were loaded onto the nodes.
# An empty tag is the chart's appVersion, and a digest wins over the tag. evalkit is the image of the rtl, bfcl and
# livecodebench runners, judge is also the safety runner's, and every other key is a runner's name.
images:
  operator: {registry: localhost, repository: evalplane/operator, tag: "", digest: ""}
  lm-eval: {registry: localhost, repository: evalplane/lm-eval, tag: "", digest: ""}
  evalscope: {registry: localhost, repository: evalplane/evalscope, tag: "", digest: ""}
  inspect: {registry: localhost, repository: evalplane/inspect, tag: "", digest: ""}
  evalkit: {registry: localhost, repository: evalplane/evalkit, tag: "", digest: ""}
  judge: {registry: localhost, repository: evalplane/judge, tag: "", digest: ""}
  vllm: {registry: "", repository: vllm/vllm-openai, tag: v0.32.0, digest: ""}

# What your network requires. It applies to every container: the operator's, the runners' and the model servers'.
site:
  # Replaces the registry of every image above.
  registry: ""
  # Names of Secrets that exist in this namespace and in each one with runs.
  imagePullSecrets: []
  imagePullPolicy: IfNotPresent
  # Certificates to trust in place of each image's own: PEM text, or a ConfigMap in this namespace.
  caBundle: {pem: "", configMap: "", key: ca.crt}
  # Loopback and names that end in .svc or .cluster.local always bypass the proxy.
  proxy: {http: "", https: "", noProxy: []}
  # A mirror of the Hugging Face hub.
  hubMirror: ""
  # More variables, as NAME: value. They are not secret.
  env: {}

# The namespaces whose runs the operator handles. With none, it handles all, and gets a ClusterRole.
watchNamespaces: []
# Or those with certain labels, such as {matchLabels: {evalplane.dev/enabled: "true"}}. They come and go with no upgrade,
# so the operator gets a ClusterRole.
watchNamespaceSelector: {}

# Where answers, samples and results are kept: on a volume, unless s3.url is set.
store:
  volume:
    size: 20Gi
    # Empty is the cluster's default class.
    storageClass: ""
    existingClaim: ""
    # Of the claim, also of an existing one. More than one replica of the operator needs ReadWriteMany, or S3.
    accessMode: ReadWriteOnce
  s3:
    # s3://bucket/prefix
    url: ""
    # For a server other than Amazon's.
    endpoint: ""
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it empty to use the service account's identity.
    credentialsSecret: ""
  # How long finished runs are kept, such as 90d. Empty is for ever.
  retention: ""
  # How long the store may be unreachable before a run fails.
  patience: 2m

# Defaults and limits for runs.
runs:
  # Service accounts that a run may name.
  allowedServiceAccounts: []
  # Shell patterns for the images that a run may name as its model server.
  allowedServerImages: ["*"]
  # Shell patterns for the images that a Benchmark may name in place of its runner's.
  allowedRunnerImages: []
  # Whether a benchmark may run code: the model's, in the sandbox, or its own.
  allowCode: true
  # Whether a run may go without the sandbox on a node that cannot provide it.
  allowUnsandboxed: true
  # The judge of runs that name none, written as an EvalRun's spec.judge. Each namespace with runs needs its Secret.
  judge: {}
  # The Kueue LocalQueue for runs that name none.
  defaultQueue: ""
  # 0 is no cap.
  maxConcurrentRuns: 0
  gpuResource: nvidia.com/gpu
  # Benchmark data for runners with no internet: a PersistentVolumeClaim that each namespace with runs has.
  dataMirror: {claim: "", subPath: ""}
  # A run's own requests and limits take the place of these.
  resources:
    runner:
      requests: {cpu: 250m, memory: 512Mi}
    # Outside a Kueue queue, a server asks for 100m of CPU and 512Mi of memory unless this or its run names them.
    server: {}
  # Defaults for a run's pods. Each takes labels, annotations, affinity and priorityClassName.
  pods:
    runner: {}
    server: {}
  # Shell patterns for the labels and annotations that a run may put on its pods.
  allowedPodKeys: ["*"]

# What each namespace may take: `runs` under way at once, `gpus` held at once, and `retention` in place of the store's.
# What is left out has no limit. docs/operate/teams.md explains them.
limits:
  # For each namespace by itself, such as {runs: 4, gpus: 8}.
  default: {}
  # By name, in place of the default field by field, such as {research: {gpus: 32, retention: 365d}}.
  namespaces: {}

operator:
  # With 2, one leads and one stands by, and a PodDisruptionBudget keeps one running.
  replicas: 1
  # How long a standby waits for a leader that has gone silent.
  leaseDuration: 15s
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # For a cloud identity that may use the store's bucket.
  serviceAccountAnnotations: {}

# Whether pods name their user and group. Turn it off where the platform assigns them, as OpenShift does.
assignUser: true

# TLS on evalplane's own ports. With no Secret and no issuer, the operator keeps an authority of its own.
tls:
  enabled: false
  # A Secret in this namespace with tls.crt, tls.key and ca.crt.
  secretName: ""
  certManager:
    # Such as {name: company-ca, kind: ClusterIssuer}.
    issuerRef: {}

# The page, for everyone who signs in. docs/operate/shared-page.md explains it.
ui:
  enabled: false
  # Where people open it, such as https://evals.example.com. The provider's redirect URI is this and /signed-in.
  url: ""
  oidc:
    issuer: ""
    clientId: ""
    # A Secret in this namespace with client-secret and cookie-secret.
    secretName: ""
    scopes: [openid, email]
    # How claims become the users and groups of RoleBindings.
    usernameClaim: email
    usernamePrefix: ""
    groupsClaim: groups
    groupsPrefix: ""
  sessionLifetime: 8h
  # For the host of `url`.
  ingress: {enabled: false, className: "", tlsSecretName: "", annotations: {}}
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}

metrics:
  # Whether /metrics needs the token of an account that may get that non-resource URL.
  requireLogin: false
  # The most label sets of evalplane_score.
  maxScoreSeries: 10000
  # The most series of all kinds that describe results and ended runs.
  maxSeries: 100000
  # Needs the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}

# ConfigMaps that Grafana's sidecar finds by their labels.
dashboards:
  enabled: true
  # By default the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

# docs/operate/alerts.md explains each alert. scripts/render-alerts prints them as a plain rule file.
alerts:
  # Needs the Prometheus Operator.
  prometheusRule: {enabled: false, labels: {}}
  # The owner of an alert whose metric card or EvalSLO names none.
  owner: evalplane
  # More labels for every alert.
  labels: {}
  # The labels that Prometheus gives this operator's series, such as job. With none, the rules read the series of the
  # chart's ServiceMonitor if it is enabled, and otherwise those of any operator.
  scrapeLabels: {}
  # Where your team reads docs/operate/alerts.md.
  runbookUrl: docs/operate/alerts.md
  # How long an alert outlasts its cause. It carries alerts across failed scrapes and a restart of the operator.
  keepFiringFor: 15m
  # Each also takes `owner` and `for`. A card's or an EvalSLO's owner and severity win over these.
  rules:
    FastBurn: {enabled: true, severity: critical, rate: 14.4}
    SlowBurn: {enabled: true, severity: warning, rate: 1}
    BudgetExhausted: {enabled: true, severity: warning}
    SloNoData: {enabled: true, severity: warning, after: 36h}
    ScoreBelowMinimum: {enabled: true, severity: warning}
    GateFailed: {enabled: true, severity: warning}
    GateInconclusive: {enabled: true, severity: warning, after: 36h}
    JudgeDrift: {enabled: true, severity: warning, change: 0.1, history: 14d}
    EvaluationSetDrift: {enabled: true, severity: warning}
    MetricDisagreesWithUsers: {enabled: true, severity: warning, agreement: 0.6}
    ResultsStale: {enabled: true, severity: warning, after: 6h}
    RunsFailing: {enabled: true, severity: warning, for: 15m}
    RunStuck: {enabled: true, severity: warning, after: 2h, queuedAfter: 12h}
    SeriesOmitted: {enabled: true, severity: warning}
    ReconcileErrors: {enabled: true, severity: warning, for: 15m}
    StoreFilling: {enabled: true, severity: warning, for: 5m}
    StoreFailing: {enabled: true, severity: critical, for: 2m}
    WatchRefused: {enabled: true, severity: warning, for: 5m}
    OperatorDown: {enabled: true, severity: critical, for: 5m}

# Only a run's pods may reach the collector, and only a run's runners its model servers, or the warm one that it shares.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may read /metrics. With none, anyone may.
  metricsFrom: []

rbac:
  # Whether Kubernetes' own view, edit and admin roles cover evalplane's resources.
  userRoles: true
  # Who may find the operator and call its store's port, as `evalplane --cluster` does. The operator then checks
  # that the caller may get the namespace's EvalRuns.
  commandLineGroups: ["system:authenticated"]

crds:
  # Turn this off for a second release in one cluster.
  install: true
  # Whether the CRDs, and so every run, survive `helm uninstall`.
  keep: true
