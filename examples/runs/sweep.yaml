# Scores each checkpoint that a training job writes to the volume `training`, and names the best in status.best.
apiVersion: evalplane.dev/v1alpha1
kind: EvalSuite
metadata: {name: sft}
spec:
  checkpoints:
    sources: ["pvc://training/sft/checkpoint-*"]
    model: {gpus: 1}
    skipToNewest: true
  template:
    benchmarks: [{name: gsm8k}, {name: mmlu, sample: 2000}]
    baseline:
      model: {source: hf://Qwen/Qwen3-8B}
    gate:
      required: [{benchmark: mmlu, maxRegression: 0.02, reason: tuning must not cost general knowledge}]
      optimize: [{benchmark: gsm8k}]
    destinations:
      - type: mlflow
        options: {url: "http://mlflow.mlflow.svc:5000", experiment: sft}
        credentialsRef: secret:mlflow/token
