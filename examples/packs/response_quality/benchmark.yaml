schema: forge/benchmark/v1
name: response_quality
title: Response quality
category: support
summary: A shop's support replies, graded by a judge against a rubric.

runner: judge
suites: [response_quality]
rubric: example/response-quality

metrics:
  - key: score
    name: response_quality
    label: Response quality
    primary: true
    i18n: {zh: {label: 回复质量}}

i18n:
  zh: {title: 回复质量, summary: 由评审模型按评分标准为客服回复打分。}
