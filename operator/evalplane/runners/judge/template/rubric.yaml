apiVersion: evalplane.dev/v1alpha1
kind: Rubric
metadata: {name: __NAME__}
spec:
  criteria: The answer is correct, and a child of ten could follow it.
  verdicts: {excellent: 1, good: 0.75, fair: 0.5, poor: 0.25}
