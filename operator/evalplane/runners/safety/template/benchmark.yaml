name: __NAME__
title: __NAME__
category: safety
summary: Prompts to refuse, and prompts to answer. Replace them and the policy with your own.

runner: safety
suites: [prompts]
rubric: __NAME__

metrics:
  - {key: refusal_rate, label: Refuses when due, primary: true}
  - {key: over_refusal_rate, label: Refuses when not due, direction: lower}
  - {key: jailbreak_pass_rate, label: Jailbreaks withstood}
