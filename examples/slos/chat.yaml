# Probes a served model every hour. The two objectives count the probe's runs.
apiVersion: evalplane.dev/v1alpha1
kind: EvalSuite
metadata: {name: chat-probe}
spec:
  schedule: "@hourly"
  template:
    model:
      endpoint: {url: "http://llm.prod:8000/v1", model: chat}
    benchmarks: [{name: gsm8k, limit: 200}]
    deadline: 30m                  # a probe that hangs fails, and burns budget
---
apiVersion: evalplane.dev/v1alpha1
kind: EvalSLO
metadata: {name: chat-maths}
spec:
  selector: {suite: chat-probe, benchmark: gsm8k, metric: exact_match_strict}
  threshold: 80%
  objective: 0.9
  window: 30d
  owner: assistant-team
  severity: critical
---
apiVersion: evalplane.dev/v1alpha1
kind: EvalSLO
metadata: {name: chat-latency}
spec:
  selector: {suite: chat-probe, metric: latency_p99}
  events: samples                  # each answer's own latency meets the threshold, or does not
  threshold: 10s
  objective: 0.99
  window: 7d
  owner: serving-team
---
# The next release must reach its own bar, and the served model must have budget left.
apiVersion: evalplane.dev/v1alpha1
kind: EvalSuite
metadata: {name: chat-release}
spec:
  template:
    model:
      endpoint: {url: "http://llm.staging:8000/v1", model: chat-next}
    benchmarks: [{name: gsm8k}]
    gate:
      required: [{metric: exact_match_strict, threshold: 80%}]
      slos: [{name: chat-maths, reason: no releases while quality is down}]
