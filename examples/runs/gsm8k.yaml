# Runs with `kubectl apply -f`, and on a laptop with `evalplane run -f`.
# It downloads the model and the data, and on a cluster it needs a GPU. first-score.yaml needs none of these.
apiVersion: evalplane.dev/v1alpha1
kind: EvalRun
metadata:
  name: smollm2-gsm8k
spec:
  model:
    source: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  benchmarks:
    - {name: gsm8k, limit: 8}
