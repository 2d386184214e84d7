name: __NAME__
title: __NAME__
summary: Answers that a judge grades against a rubric. Replace the prompts and the rubric with your own.

runner: judge
suites: [prompts]
rubric: __NAME__

metrics:
  - {key: score, label: Quality, primary: true}
