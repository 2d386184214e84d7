# A first score on any cluster, from invented answers. It needs no GPU, no model service and no download, and only the
# images `operator` and `judge`. Three of the four answers are right.
apiVersion: evalplane.dev/v1alpha1
kind: Benchmark
metadata:
  name: capitals
spec:
  runner: judge
  suites: [questions]
  files:
    questions.jsonl: |
      {"id": "france", "user_input": "What is the capital of France?", "reference": "Paris"}
      {"id": "japan", "user_input": "What is the capital of Japan?", "reference": "Tokyo"}
      {"id": "kenya", "user_input": "What is the capital of Kenya?", "reference": "Nairobi"}
      {"id": "australia", "user_input": "What is the capital of Australia?", "reference": "Canberra"}
  metrics:
    - {key: exact_match, primary: true}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: capitals-answers
data:
  answers.jsonl: |
    {"id": "france", "answer": "Paris"}
    {"id": "japan", "answer": "Tokyo"}
    {"id": "kenya", "answer": "Nairobi"}
    {"id": "australia", "answer": "Sydney"}
---
apiVersion: evalplane.dev/v1alpha1
kind: EvalRun
metadata:
  name: first-score
spec:
  model:
    name: invented
    recorded:
      configMap: {name: capitals-answers, key: answers.jsonl}
  benchmarks:
    - name: capitals
