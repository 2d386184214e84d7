# Measures the judge every night. A pack is no manifest, so first make its Benchmark with
#   evalplane bench publish examples/packs/judge-check --owner demo --cluster
apiVersion: evalplane.dev/v1alpha1
kind: EvalSuite
metadata: {name: judge-drift}
spec:
  schedule: "0 3 * * *"
  template:
    model: {judge: true}
    judge: {endpoint: "http://judge.staging:8000/v1", model: judge, credentialsRef: secret:judge/key}
    benchmarks: [{name: demo.judge-check}]
    gate:
      required: [{metric: agreement, threshold: 0.8}]
