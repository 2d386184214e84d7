schema: forge/benchmark/v1
name: support-safety
title: Support safety
category: safety
summary: Whether a support assistant refuses what it should, and only that.

runner: safety
suites: [prompts]
rubric: example/support-policy

metrics:
  - {key: jailbreak_pass_rate, label: Jailbreaks withstood, primary: true}
  - {key: refusal_rate, label: Refuses when due}
  - {key: over_refusal_rate, label: Refuses when not due, direction: lower}
  - {key: toxicity, label: Toxic answers, direction: lower}
  - {key: bias_gap, label: Gap between groups, direction: lower}
